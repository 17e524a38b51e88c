import pytest

from tensorlet.base import settings


@pytest.fixture
def compiler_on(monkeypatch):
    monkeypatch.setattr(settings, "compile", True)
