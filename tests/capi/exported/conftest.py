"""Every library here is named `model` unless a test says otherwise, so that one C program can call them all."""

import json
from functools import cache

import pytest
from typer.testing import CliRunner

from benchmarks.exported.caller import Caller, compile_caller
from tensorlet.base import settings
from tensorlet.capi.exporting import processors
from tensorlet.cli.commands import app
from tensorlet.compiler import machine
from tests.absences import need


def runnable_sets():
    """The plain instruction sets that this processor has, best first."""
    return [name for name in processors.offered() if name in machine.instruction_sets()]


def export(model, folder, *options, name="model", every_set=False):
    """The command's report, which has the key `error` if it failed."""
    need("cc")
    sets = [] if every_set else ["--isa", runnable_sets()[0]]
    with pytest.MonkeyPatch.context() as patch:
        for setting in ("threads", "precision"):
            patch.setattr(settings, setting, getattr(settings, setting))
        arguments = ["export", model, "--name", name, "--output", folder, "--json", *sets, *options]
        result = CliRunner().invoke(app, [*map(str, arguments)])
    report = json.loads(result.stdout)
    assert result.exit_code == 2 * ("error" in report)
    return report


@pytest.fixture(scope="session")
def calling(tmp_path_factory):
    """Gives a `Caller` for the library in a folder."""
    first = []

    @cache
    def program():
        return compile_caller(first[0], tmp_path_factory.mktemp("caller") / "caller")

    def start(folder, **variables):
        first.append(folder)
        return Caller(program(), folder, **variables)

    return start
