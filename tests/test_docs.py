"""The manual's examples run, and its links lead somewhere.

A page's examples run in order in one process, in a new folder that has a copy of `examples/`. They are its Python
blocks, and the shell blocks that call `tensorlet`, `python -m tensorlet...` or `cc`. A comment `# prints TEXT` names a
line of the output. A comment on the line before a block changes what is done with it:

    <!-- saved as NAME -->      It is a file that the page's examples use.
    <!-- excerpt of PATH -->    It is not run, but its lines must be in that file.
    <!-- not run: REASON -->    It is only parsed.
"""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import pytest

from tensorlet.capi.plugins.libraries import library_prefix
from tensorlet.core.arrays import Arrays
from tests.absences import require
from tests.capi.harness import need
from tests.clusters import Cluster

ROOT = Path(__file__).parents[1]
PATTERNS = ("*.md", "[!.]*/*.md", "docs/*/*.md")
PAGES = sorted(path.relative_to(ROOT).as_posix() for pattern in PATTERNS for path in ROOT.glob(pattern))
FENCE = re.compile(
    r"^(?:<!-- (?P<mark>saved as|excerpt of|not run:) (?P<detail>.+?) -->\n)?"
    r"```(?P<language>\w*)\n(?P<code>(?s:.*?))^```$",
    re.MULTILINE,
)
OUR_COMMANDS = re.compile(r"^(tensorlet|python -m tensorlet\S*|cc) ", re.MULTILINE)
OUTSIDE = re.compile(r"\b(?:pip install|(?:s3|gs|https?|tcp|tls|grpc)://(?!127\.0\.0\.1:))")
SCHEDULER, METRICS_PORT = "127.0.0.1:8786", "9100"
"""The pages name these, and the tests put free ones in their place."""
PACKAGES = {
    "devices": ["jax", "tensorflow"],
    "production": ["prometheus_client"],
    "c-library": ["cffi"],
    "plugins": ["cffi"],
}
SHELL_PRELUDE = 'python() { "$PYTHON" "$@"; }; tensorlet() { python -m tensorlet "$@"; }\n'
RUNNER = """
import json, subprocess, sys

def run(page, steps):
    for language, code in steps:
        if language == "python":
            exec(compile(code, page, "exec"), globals())
        else:
            subprocess.run(["bash", "-e", "-o", "pipefail", "-c", code], check=True)

globals().pop("run")(*json.load(sys.stdin))
"""


class Block(NamedTuple):
    line: int
    mark: str | None
    detail: str | None
    language: str
    code: str

    @property
    def runs(self):
        return not self.mark and (
            self.language == "python" or (self.language == "sh" and OUR_COMMANDS.search(self.code))
        )


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page):
    text = read(page)
    return [Block(text.count("\n", 0, found.start("code")), **found.groupdict()) for found in FENCE.finditer(text)]


def steps(examples):
    """Python keeps the page's line numbers. Shell blocks that follow each other share a shell, and so its variables."""
    found = []
    for block in examples:
        if block.language == "python":
            found.append(["python", "\n" * block.line + block.code])
        elif found and found[-1][0] == "sh":
            found[-1][1] += block.code
        else:
            found.append(["sh", SHELL_PRELUDE + block.code])
    return found


def missing(lines, text):
    """Those of `lines` that `text` does not have in that order, indentation aside."""
    rest = map(str.strip, text.splitlines())
    return [line for line in lines if line.strip() and line.strip() not in rest]


def share_the_c_library(config, home):
    """Points the manual's prefix and the plugins' at the one that tests/capi keeps, so that it is compiled once."""
    if sys.platform != "linux":
        pytest.skip("the C library needs Linux")
    need("cc")
    need("pkg-config")
    prefix = config.cache.mkdir("c-library") if hasattr(config, "cache") else home
    (home / "tensorlet-c").symlink_to(prefix)
    (home / "cache").mkdir(0o700)
    (home / "cache" / library_prefix().name).symlink_to(prefix)


@pytest.mark.parametrize("page", [page for page in PAGES if any(block.runs for block in blocks(page))])
def test_examples(page, tmp_path, pytestconfig):
    examples = [block for block in blocks(page) if block.runs]
    code = "".join(block.code for block in examples)
    assert not OUTSIDE.search(code), "an example that installs or leaves loopback must be marked as not run"
    for package in PACKAGES.get(Path(page).stem, []):
        require(package)
    if os.name != "posix" and any(block.language == "sh" for block in examples):
        pytest.skip("needs a POSIX shell")
    if "tensorlet-c" in code:
        share_the_c_library(pytestconfig, tmp_path)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for block in blocks(page):
        if block.mark == "saved as":
            (tmp_path / block.detail).write_text(block.code)
    environment = os.environ | {
        "HOME": str(tmp_path),
        "PYTHON": sys.executable,
        "PYTHONWARNINGS": "error:Tensorlet could not compile",
        "TENSORLET_CACHE_DIR": str(tmp_path / "cache"),
        "TENSORLET_SIMULATED_GPUS": "1" if page == "docs/guides/devices.md" else "",
    }
    job = json.dumps([str(ROOT / page), steps(examples)]).replace(f"server({METRICS_PORT},", "server(0,")
    with ExitStack() as stack:
        if SCHEDULER in job:
            job = job.replace(SCHEDULER, stack.enter_context(Cluster(workers=2)).address.removeprefix("tcp://"))
        command = [sys.executable, "-u", "-c", RUNNER]
        options = {"cwd": tmp_path, "env": environment, "capture_output": True, "encoding": "utf-8", "timeout": 600}
        done = subprocess.run(command, input=job, check=False, **options)
    assert done.returncode == 0, done.stderr
    assert missing(re.findall(r"# prints (.+)", code), done.stdout) == [], done.stdout


@pytest.mark.parametrize("page", PAGES)
def test_blocks_that_are_not_run(page):
    assert len(blocks(page)) * 2 == read(page).count("```"), "a fence is indented or left open"
    assert sum(bool(block.mark) for block in blocks(page)) == read(page).count("<!--"), "a mark is not understood"
    flags = json.loads(read("tests/surface/command_line.json"))
    for block in blocks(page):
        if block.mark == "excerpt of":
            assert missing(block.code.splitlines(), read(block.detail)) == []
        elif block.language == "python":
            ast.parse(block.code)
        elif block.language == "sh" and os.name == "posix":
            subprocess.run(["bash", "-n", "-c", block.code], check=True)
            for command, rest in re.findall(r"\b(tensorlet (?:dropin )?[a-z-]+) (.*)", block.code.replace("\\\n", "")):
                assert set(re.findall(r"--[\w-]+", rest)) <= {flag.partition("=")[0] for flag in flags[command]}


def anchors(path):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)", FENCE.sub("", read(path)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    prose = re.sub(r"`[^`]*`", "", FENCE.sub("", read(page)))
    for link in re.findall(r"\]\((?!https://)(.+?)\)", prose):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists() and (not anchor or anchor in anchors(target)), link


@pytest.mark.parametrize("page", PAGES)
def test_the_tools_and_scripts_that_are_named_exist(page):
    modules = re.findall(r"python -m ((?:benchmarks|sweep|tests|tools)[\w.]*)", read(page))
    scripts = re.findall(r"\b(?:benchmarks|examples|tests|tools)/[\w/-]+\.(?:c|py|sh)\b", read(page))
    for path in [*scripts, *(module.replace(".", "/") for module in modules)]:
        assert (ROOT / path).exists() or (ROOT / f"{path}.py").exists(), path


def test_the_readme_lists_the_extras():
    extras = tomllib.loads(read("pyproject.toml"))["project"]["optional-dependencies"].keys() - {"test", "lint"}
    table = read("README.md").split("| extra |")[1].split("\n\n")[0]
    assert {name for row in table.splitlines()[1:] for name in re.findall(r"`(\w+)`", row.split("|")[1])} == extras


def test_adding_an_op_lists_the_primitives():
    table = read("docs/internals/adding-an-op.md").split("### The primitives")[1].split("\n## ")[0]
    methods = {name for name in vars(Arrays) if not name.startswith("_")} - {"apply"}
    assert set(re.findall(r"`(\w+)`", table)) - {"xp", "abs"} == methods


def test_every_page_benchmark_and_example_is_listed():
    assert [page for page in PAGES if page.startswith("docs/") and f"({page})" not in read("README.md")] == []
    programs = [path.stem for path in ROOT.glob("benchmarks/[!_]*.py") if '"__main__"' in read(path)]
    programs += [path.parent.name for path in ROOT.glob("benchmarks/*/__main__.py")]
    assert [name for name in programs if not re.search(rf"benchmarks\.{name}[` ]", read("benchmarks/README.md"))] == []
    sources = [*ROOT.glob("examples/*/*.py"), *ROOT.glob("examples/*/*.c")]
    names = [f"{path.parent.name}/{path.name}" for path in sources]
    assert [name for name in names if name not in read("examples/README.md")] == []
