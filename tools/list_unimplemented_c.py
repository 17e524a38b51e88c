"""Writes docs/reference/c-library-unimplemented.md from the reasons that the shells give.

Usage: `python -m tools.list_unimplemented_c`.
"""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from tensorlet.capi import build

PAGE = Path(__file__).parents[1] / "docs/reference/c-library-unimplemented.md"
OVERLOAD = {"TFE_NewTensorHandle(const tensorflow::Tensor&)": "The class belongs to TensorFlow's C++ library."}


def page(reasons: Mapping[str, str]) -> str:
    rows = "".join(f"| `{name}` | {reason} |\n" for name, reason in sorted({**reasons, **OVERLOAD}.items()))
    return (
        "# C functions that are not implemented\n\n"
        "The [C library](../guides/c-library.md) exports these so that programs link. "
        "Each sets `TF_UNIMPLEMENTED`, or logs an "
        "error if it\nhas no status. `python -m tools.list_unimplemented_c` writes this page.\n\n"
        f"| function | reason |\n|---|---|\n{rows}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as prefix:
        build.load(Path(prefix))
        from tensorlet.capi import binding

        binding.import_shells()
        PAGE.write_text(page(binding.REASONS))
