"""The headers against TensorFlow's, and the exports and shells against the list of TensorFlow's functions."""

import csv
import json
import os
import re

import pytest

from tensorlet.capi import declarations
from tensorlet.capi.build import SONAME
from tensorlet.capi.toolchain import INCLUDE, headers
from tests.absences import need
from tests.capi.harness import HERE, WHEEL, execute, exported
from tools import list_unimplemented_c

SYMBOLS = HERE.parents[2] / "shared/c-api/symbols.tsv"
NAMES = [str(path.relative_to(INCLUDE)) for path in headers()]


@pytest.fixture(scope="module")
def listed():
    need("../shared/c-api", SYMBOLS.is_file())
    with SYMBOLS.open() as file:
        return [
            row for row in csv.DictReader(file, delimiter="\t") if row["exported"] == "yes" or "Log" in row["symbol"]
        ]


@pytest.fixture(scope="module")
def registered(c):
    """The names that have a shell, and the reasons of those that are left out. Binding checks their parameters."""
    functions = {name: f"{f.kinds} {f.result}" for name, f in declarations.read().shells.items()}
    code = f"""
import json
from tensorlet.capi import binding
binding.import_shells()
for name in binding.SHELLS:
    assert binding.bind(name, {functions!r}[name])
print(json.dumps([list(binding.SHELLS), binding.REASONS]))
"""
    return json.loads(c.python(code).stdout)


@pytest.mark.parametrize("compiler", ["cc -xc -std=c99", "c++ -xc++ -std=c++11"])
def test_each_header_compiles_alone(compiler):
    need(compiler.split()[0])
    execute(*compiler.split(), "-Wall", "-Werror", "-fsyntax-only", f"-I{INCLUDE}", *headers())


def test_layouts_values_and_prototypes_are_tensorflows(c, tmp_path):
    need("TensorFlow's wheel", WHEEL is not None)
    need("c++")
    shared = [name for name in NAMES if (WHEEL / "include" / name).is_file()]
    text = "".join((INCLUDE / name).read_text() for name in shared)
    found = declarations.read()
    complete = [a or b for a, b in re.findall(r"^} (\w+);|^struct (\w+) {", text, re.MULTILINE)]
    code = f"""
import json
from tensorlet.capi.bridge import ffi
types = {{name: ffi.typeof(name) for name in {complete!r}}}
fields = {{name: [field for field, _ in t.fields] for name, t in types.items() if t.kind != "enum"}}
print(json.dumps([fields, [name for t in types.values() if t.kind == "enum" for name in t.relements]]))
"""
    structs, enumerators = json.loads(c.python(code).stdout)
    numbers = [*found.constants, *re.findall(r"#define (TF_\w+) TSL_[A-Z_]+\n", text), *enumerators]
    numbers = [name for name in numbers if re.search(rf"\b{name}\b", text)] + [f"sizeof({name})" for name in structs]
    numbers += [f"offsetof({name}, {field})" for name, fields in structs.items() for field in fields]
    types = [
        f"{name}::{field}" for name, fields in structs.items() for field in fields if field not in ("u", "buffer_val")
    ]
    types += [name for name in found.exports if f"{name}(" in text and name != "TFE_NewTensorHandle"]
    assert len(numbers) > 300 and len(types) > 800
    lines = [f'printf("{number} %lld\\n", (long long)({number}));' for number in numbers]
    lines += [f'printf("{name} %s\\n", typeid(decltype({name})).name());' for name in types]
    includes = "".join(f"#include <{name}>\n" for name in ["cstddef", "cstdio", "typeinfo", *shared])
    source = includes + "using namespace tensorflow;\nint main() {\n" + "\n".join(lines) + "}"
    outputs = []
    for folder in (INCLUDE, WHEEL / "include"):
        execute("c++", "-std=c++17", "-w", "-xc++", "-", f"-I{folder}", "-o", tmp_path / "facts", input=source)
        outputs.append(execute(tmp_path / "facts").stdout.splitlines())
    assert outputs[0] == outputs[1]


def test_every_function_is_exported_under_both_versions(c, listed):
    ours = {name for name in exported(c.lib / SONAME) if "basic_string" not in name or "TFE_" in name}
    wanted = {row["symbol"] for row in listed} | set(declarations.read().exports)
    if WHEEL:
        theirs = execute("nm", "-Dj", "--defined-only", WHEEL / "libtensorflow_cc.so.2").stdout
        wanted |= set(re.findall(r"^(_Z(?:N10tensorflow)?\d+TFE_\w+)@", theirs, re.MULTILINE))
    assert {name + version for name in wanted for version in ("@@VERS_1.0", "@tensorflow")} == ours


def test_every_function_has_a_shell_or_a_reason(registered):
    found = declarations.read()
    assert sorted(set(found.shells) - set(registered[0])) == []


def test_what_is_left_out_is_little_unused_and_listed(registered, listed):
    reasons = registered[1]
    assert len(reasons) + len(list_unimplemented_c.OVERLOAD) <= 25
    assert [row["symbol"] for row in listed if row["used_by"] and row["symbol"] in reasons] == []
    assert list_unimplemented_c.PAGE.read_text("utf-8") == list_unimplemented_c.page(reasons), (
        "rerun tools.list_unimplemented_c"
    )


@pytest.mark.parametrize("module", ["inside_python", "hosted_shortcuts"])
def test_helpers_inside_python(c, module):
    done = c.python(
        f"from tests.capi import {module}\n"
        f"for name, check in list(vars({module}).items()):\n"
        "    if name.startswith('check_'):\n"
        "        check(library)\n"
    )
    assert not done.stderr


def test_what_the_wheel_exports_of_the_standard_library_is_here_too(c, tmp_path):
    need(WHEEL, "TensorFlow is not installed")
    source, program = tmp_path / "text.cc", tmp_path / "text"
    source.write_text(
        '#include <iostream>\n#include "tensorflow/c/c_api.h"\n'
        "int main() { std::cout << (\"v\" + std::string(TF_Version())).substr(0, 2).insert(0, 2, 'x'); }"
    )
    execute(
        "c++",
        source,
        f"-I{INCLUDE}",
        f"-L{WHEEL}",
        "-l:libtensorflow_cc.so.2",
        "-l:libtensorflow_framework.so.2",
        f"-Wl,-rpath-link,{WHEEL}",
        "-o",
        program,
    )
    assert re.search(r"basic_string\w+@tensorflow", execute("nm", "-D", program).stdout)
    assert execute(program, env=os.environ | {"LD_LIBRARY_PATH": str(c.lib)}).stdout == "xxv2"
