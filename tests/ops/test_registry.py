"""The gate: no op without a record, and a list of ops that is current."""

from pathlib import Path

from tensorlet import ops
from tensorlet.core import registry
from tensorlet.core.signatures import signature
from tools import list_ops


def test_every_op_has_a_record():
    assert sorted(registry.all_ops().keys() ^ list_ops.records().keys()) == []
    assert len(registry.all_ops()) >= 450


def test_every_record_is_run():
    modules = list_ops.test_modules()
    for op, record in list_ops.records().items():
        (parameters,) = modules[record.generate.__module__].test_op.pytestmark
        assert op in parameters.args[1], f"{op}'s record comes after `test_op = suite(__name__)`"


def test_declared_attrs_exist():
    for name, op in registry.all_ops().items():
        assert signature(name) is not None, name
        assert op.limits.keys() <= signature(name).attrs.keys(), name


def test_the_list_of_ops_is_current():
    assert list_ops.PAGE.read_text() == list_ops.page(), "run `python -m tools.list_ops`"


def test_the_index_is_current():
    assert Path(ops.INDEX).read_text() == list_ops.index(), "run `python -m tools.list_ops`"
