"""`tensorlet compile`."""

import pytest

from tensorlet.base import settings


@pytest.fixture(autouse=True)
def _compiler_on(monkeypatch):
    monkeypatch.setattr(settings, "compile", True)


def test_compile_fills_the_cache(cli, model, tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORLET_CACHE_DIR", str(tmp_path))
    report = cli("compile", model, "--json").json
    assert report["cache"] == str(tmp_path) and list(tmp_path.glob("region-*"))
    assert {each["name"]: each["whole"] for each in report["compiled"]}["serving_default"]
    before = len(list(tmp_path.glob("region-*")))
    assert "Compiled serving_default in" in cli("compile", model, "--shape", "x=32,3").out
    assert len(list(tmp_path.glob("region-*"))) == before + 1


def test_compile_refuses_to_work_for_nothing(cli, model, monkeypatch):
    monkeypatch.setenv("TENSORLET_CACHE_DIR", "")
    cli("compile", model).refused("no compile cache", "TENSORLET_CACHE_DIR")
