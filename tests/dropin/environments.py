"""Virtual environments that have Tensorlet and the tests' packages, but no TensorFlow."""

import os
import subprocess
import sysconfig
import venv
from pathlib import Path
from textwrap import dedent

import tensorlet


class Environment:
    """`without` are the starts of the names of more packages to leave out."""

    def __init__(self, folder, without=()):
        venv.create(folder, symlinks=os.name != "nt")
        paths = sysconfig.get_paths("venv", {"base": folder, "platbase": folder})
        self.folder, self.python, self.packages = folder, Path(paths["scripts"], "python"), Path(paths["purelib"])
        (borrowed := folder / "borrowed").mkdir()
        for entry in Path(sysconfig.get_path("purelib")).iterdir():
            if not entry.name.startswith(("tensorflow", "tensorlet", *without)) and entry.suffix != ".pth":
                (borrowed / entry.name).symlink_to(entry)
        (borrowed / "tensorlet").symlink_to(Path(tensorlet.__file__).parent)
        (self.packages / "borrowed.pth").write_text(str(borrowed))

    def run(self, *arguments, status=0, cwd=None, path=None, quietly=False):
        """Gives what Python printed, or its errors if it is expected to fail. `quietly` allows no warning."""
        variables = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "PIP_"))}
        command = [self.python, *(dedent(str(argument)) for argument in arguments)]
        variables |= {"PIP_CONFIG_FILE": os.devnull} | ({"PYTHONPATH": str(path)} if path else {})
        done = subprocess.run(
            command, capture_output=True, text=True, cwd=cwd or self.folder, env=variables, timeout=300
        )
        assert done.returncode == status and (status or not (quietly and done.stderr)), done.stdout + done.stderr
        return done.stderr if status else done.stdout.strip()
