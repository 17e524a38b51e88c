"""A virtual environment for each application on each runtime."""

import json
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from tools import commands

PROJECT = Path(__file__).parents[2]
PROGRAMS = Path(__file__).with_name("programs")


@dataclass
class Environment:
    folder: Path
    tensorflow: str | None
    """The version of the real TensorFlow in it, or None if it has Tensorlet and no TensorFlow."""

    @property
    def python(self) -> Path:
        return self.folder / ("Scripts" if os.name == "nt" else "bin") / "python"

    def install(self, packages: list[str]) -> None:
        """Follows docs/guides/moving.md. An environment that exists already only gets the present Tensorlet."""
        if not self.python.exists():
            commands.run("uv", "venv", "--python", sys.executable, self.folder)
        override = self.folder / "override.txt"
        override.write_text(
            f"tensorflow=={self.tensorflow}" if self.tensorflow else 'tensorflow; sys_platform == "never"'
        )
        runtime = ["tensorflow"] if self.tensorflow else ["--reinstall-package", "tensorlet", PROJECT]
        commands.run("uv", "pip", "install", "--python", self.python, "--override", override, *packages, *runtime)
        probe = "import importlib.util as u; print(u.find_spec('tensorflow') is not None)"
        assert commands.run(self.python, "-c", probe).strip() == str(bool(self.tensorflow))

    def megabytes(self) -> float:
        files = (path for path in self.folder.rglob("*") if path.is_file() and not path.is_symlink())
        return sum(path.stat().st_size for path in files if path.suffix != ".pyc") / 1e6

    def run(self, program: str, work: Path, *arguments: object) -> dict:
        """Runs one of `programs/` in the folder `work`. Gives the JSON on its last line, and the seconds it took."""
        launcher = [] if self.tensorflow else ["-m", "tensorlet.dropin"]
        variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        variables["TENSORLET_CACHE_DIR"] = str(self.folder.with_name("compile-cache"))
        start = time.perf_counter()
        output = commands.run(self.python, *launcher, PROGRAMS / f"{program}.py", *arguments, cwd=work, env=variables)
        return json.loads(output.splitlines()[-1]) | {"process": time.perf_counter() - start}
