"""Python's side of `caller.c`, which runs a library that was exported under the name `model`. Tests use it too."""

import os
import struct
import subprocess
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from tensorlet.core.dtypes import as_dtype


class Signature(NamedTuple):
    number: int
    inputs: dict[str, tuple[int, list[int] | None]]
    """The number of each one's type, and its extents."""
    outputs: dict[str, tuple[int, list[int] | None]]


class StatusError(Exception):
    """Its arguments are the code and the message."""


def compile_caller(prefix: Path, program: Path) -> Path:
    """The program then runs whichever library is first on `LD_LIBRARY_PATH`."""
    source = Path(__file__).with_suffix(".c")
    subprocess.run(
        ["cc", "-O1", source, f"-I{prefix}/include", f"-L{prefix}/lib", "-lmodel", "-o", program], check=True
    )
    return program


def encoded(array: np.ndarray, dtype: int) -> bytes:
    head = struct.pack(f"{2 + array.ndim}q", dtype, array.ndim, *array.shape)
    if array.dtype != object:
        return head + array.tobytes()
    return head + b"".join(struct.pack("q", len(text)) + text for text in array.flat)


class Caller:
    def __init__(self, program: Path, prefix: Path, **variables: str) -> None:
        environment = {"LD_LIBRARY_PATH": str(prefix / "lib"), **variables}
        self.child = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        self.signatures = {
            self._text().decode(): Signature(n, self._ends(), self._ends()) for n in range(self._number())
        }
        self.seconds = 0.0
        """The median time of the last request's calls."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self.child:
            self.child.kill()

    def _number(self) -> int:
        if not (data := self.child.stdout.read(8)):
            raise ChildProcessError(f"The caller ended with {self.child.wait()}")
        return struct.unpack("q", data)[0]

    def _text(self) -> bytes:
        return self.child.stdout.read(self._number())

    def _shape(self) -> list[int] | None:
        return None if (rank := self._number()) < 0 else [self._number() for _ in range(rank)]

    def _ends(self) -> dict[str, tuple[int, list[int] | None]]:
        return {os.fsdecode(self._text()): (self._number(), self._shape()) for _ in range(self._number())}

    def _tensor(self) -> np.ndarray:
        dtype, shape = as_dtype(self._number()).storage, self._shape()
        if not dtype.hasobject:
            return np.frombuffer(self._text(), dtype).reshape(shape)
        texts = np.empty(shape, object)
        texts.reshape(-1)[:] = [self._text() for _ in range(texts.size)]
        return texts

    def __call__(self, inputs: dict, name: str | None = None, seconds: float = 0) -> dict[str, np.ndarray]:
        """Calls a signature, by default the first, once or for so long."""
        signature = self.signatures[name or next(iter(self.signatures))]
        self.child.stdin.write(struct.pack("2q", signature.number, int(seconds * 1e9)))
        for key, (dtype, _) in signature.inputs.items():
            array = np.asarray(inputs[key], object if isinstance(inputs[key], bytes) else None)
            is_declared = array.dtype == as_dtype(dtype).storage
            self.child.stdin.write(encoded(array, dtype if is_declared else as_dtype(array.dtype).as_datatype_enum))
        self.child.stdin.flush()
        code, message, self.seconds = self._number(), self._text(), self._number() / 1e9
        if code:
            raise StatusError(code, message.decode())
        return {key: self._tensor() for key in signature.outputs}
