"""A virtual environment for each application on each runtime."""

import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tensorlet.base import TENSORFLOW_VERSION
from tools import commands

PROJECT = Path(__file__).parents[2]
PROGRAMS = Path(__file__).with_name("programs")


@dataclass
class Application:
    check: Callable[..., str]
    packages: Sequence[str]
    tensorflow: str = TENSORFLOW_VERSION
    """The real one to compare with."""
    pin: str = TENSORFLOW_VERSION
    """The version that the stand-in claims."""
    alone: Sequence[str] = ()
    """Packages to install without their requirements, which contradict Tensorlet's or each other."""


@dataclass
class Environment:
    folder: Path
    application: Application
    is_real: bool
    """Whether it has TensorFlow, and not Tensorlet."""

    @property
    def python(self) -> Path:
        return self.folder / ("Scripts" if os.name == "nt" else "bin") / "python"

    @property
    def tensorflow(self) -> str:
        return self.application.tensorflow if self.is_real else self.application.pin

    def install(self) -> None:
        """Follows docs/guides/moving.md. An environment that exists already only gets the present Tensorlet."""
        if not self.python.exists():
            commands.run("uv", "venv", "--python", sys.executable, self.folder)
        install, wanted = ("uv", "pip", "install", "--python", self.python), f"tensorflow=={self.tensorflow}"
        if self.is_real:
            (override := self.folder / "override.txt").write_text(wanted)
            install += ("--override", override)
        else:
            commands.run(*install, "--reinstall-package", "tensorlet", PROJECT)
            commands.run(self.python, "-m", "tensorlet", "dropin", "install", "--version", self.tensorflow)
        commands.run(*install, wanted, *self.application.packages)
        if self.application.alone:
            commands.run(*install, "--no-deps", *self.application.alone)
        probe = "import importlib.util as u; print(u.find_spec('tensorflow').origin.endswith('__init__.py'))"
        assert commands.run(self.python, "-c", probe).strip() == str(self.is_real)

    def megabytes(self) -> float:
        files = (path for path in self.folder.rglob("*") if path.is_file() and not path.is_symlink())
        return sum(path.stat().st_size for path in files if path.suffix != ".pyc") / 1e6

    def run(self, program: str, work: Path, *arguments: object, **more_variables: str) -> dict:
        """Runs one of `programs/` in the folder `work`. Gives the JSON on its last line, and the seconds it took."""
        variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        variables |= more_variables
        variables["TENSORLET_CACHE_DIR"] = str(self.folder.with_name("compile-cache"))
        variables["TF_USE_LEGACY_KERAS"] = str(int("tf-keras" in self.application.packages))
        start = time.perf_counter()
        output = commands.run(self.python, PROGRAMS / f"{program}.py", *arguments, cwd=work, env=variables)
        return json.loads(output.splitlines()[-1]) | {"process": time.perf_counter() - start}
