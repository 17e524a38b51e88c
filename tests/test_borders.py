"""The source keeps to its rules of structure, and each check sees the fault that it is for."""

import ast

import pytest

from tools import borders

OWNER = "class Graph:\n    def __init__(self):\n        self._form = self._value = 1"


def found(check, *arguments, **sources):
    return list(check({name.replace("_", "."): ast.parse(text) for name, text in sources.items()}, *arguments))


def test_the_source_keeps_to_the_rules():
    assert borders.faults() == []


@pytest.mark.parametrize("name", ["low._inner import f", "low import _inner", "low.a import _f"])
def test_private_imports(name):
    line = f"from tensorlet.{name}"
    assert len(found(borders.private_imports, low_a="", high_b=line)) == 1
    assert not found(borders.private_imports, low_a="", low_b=line)


def test_a_cycle_through_a_function():
    late, early = "def f():\n    from tensorlet.low import b", "from tensorlet.low.a import f"
    assert len(found(borders.cycles, low_a=late, low_b=early)) == 1
    assert not found(borders.cycles, low_a=late, low_b=f"if TYPE_CHECKING:\n    {early}")


@pytest.mark.parametrize("use", ["graph._form", "graph._form = 2", "getattr(graph, '_form', None)"])
def test_private_attributes(use):
    assert len(found(borders.private_attributes, low_a=OWNER, high_b=use)) == 1
    assert not found(borders.private_attributes, low_a=OWNER, low_b=use)
    assert not found(borders.private_attributes, frozenset({"_form"}), low_a=OWNER, high_b=use)


def test_classes_of_one_name():
    assert len(found(borders.shared_class_names, low_a="class Step: ...", high_b="class _Step: ...")) == 1
    assert len(found(borders.shared_class_names, graph_form=OWNER, high_b=OWNER)) == 1
    assert not found(borders.shared_class_names, graph_form=OWNER, objects_graphs_graph=OWNER)


def test_a_crowded_folder(tmp_path):
    (tmp_path / "tests").mkdir()
    for number in range(borders.MOST_FILES):
        (tmp_path / "tests" / f"{number}.py").touch()
    assert not list(borders.crowded_folders(tmp_path))
    (tmp_path / "tests" / "one_more.py").touch()
    assert len(list(borders.crowded_folders(tmp_path))) == 1
