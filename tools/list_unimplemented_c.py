"""Rewrites the table of C functions that are not implemented, in docs/reference/compatibility.md.

The reasons are those that the shells give. Usage: `python -m tools.list_unimplemented_c`.
"""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from tensorlet.capi import build

PAGE = Path(__file__).parents[1] / "docs/reference/compatibility.md"
HEADER = "| function | reason |\n|---|---|\n"
OVERLOAD = {"TFE_NewTensorHandle(const tensorflow::Tensor&)": "The class belongs to TensorFlow's C++ library."}


def page(reasons: Mapping[str, str]) -> str:
    names: dict[str, list[str]] = {}
    for name, reason in sorted({**reasons, **OVERLOAD}.items()):
        names.setdefault(reason, []).append(f"`{name}`")
    rows = "".join(f"| {', '.join(group)} | {reason} |\n" for reason, group in names.items())
    before, rest = PAGE.read_text(encoding="utf-8").split(HEADER)
    return before + HEADER + rows + rest[rest.index("\n## ") :]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as prefix:
        build.load(Path(prefix))
        from tensorlet.capi import binding

        binding.import_shells()
        PAGE.write_text(page(binding.REASONS), encoding="utf-8", newline="\n")
