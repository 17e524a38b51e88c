"""Variables that compiled code and eager ops change: in place where nobody can tell, and all or not at all."""

import threading
import tracemalloc

import numpy as np
import pytest
import tensorflow as tf

import tensorlet
from tests.runtime.plan.graphs import plan_of, save

pytestmark = pytest.mark.usefixtures("compiler_on")

ROWS, WIDTH = 512, 16


class Stateful(tf.Module):
    def __init__(self):
        self.table = tf.Variable(np.zeros((ROWS, WIDTH), np.float32), name="table")

    @tf.function(input_signature=[tf.TensorSpec([], tf.int32)])
    def dense(self, row):
        self.table.assign_add(tf.ones([ROWS, WIDTH]))
        return tf.gather(self.table, row)

    @tf.function(input_signature=[tf.TensorSpec([], tf.int32)])
    def step(self, row):
        self.table.assign(self.table * 1 + tf.gather(tf.ones([3]), row))
        return row + 1

    @tf.function(input_signature=[tf.TensorSpec([2], tf.int32)])
    def sparse(self, rows):
        self.table.scatter_add(tf.IndexedSlices(tf.ones([2, WIDTH]), rows))
        return rows + 1

    @tf.function(input_signature=[])
    def swap(self):
        old = self.table.read_value()
        self.table.assign(tf.reverse(old, [0]) + tf.range(ROWS, dtype=tf.float32)[:, None])
        return old

    @tf.function(input_signature=[tf.TensorSpec([], tf.int32)])
    def looped(self, count):
        total = 0.0
        for i in tf.range(count):
            if i % 2 == 0:
                self.table.assign_add(tf.fill([ROWS, WIDTH], tf.cast(i, tf.float32)))
            total += self.table[3, 3]
        return total


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    module = Stateful()
    names = ("dense", "step", "sparse", "swap", "looped")
    return save(tmp_path_factory.mktemp("model"), module, **{name: getattr(module, name) for name in names})


def opened(folder):
    model = tensorlet.load(folder)
    return model.signatures, model.variables[0]


def address(variable):
    return variable.handle._value.value.ctypes.data


@pytest.mark.parametrize(("name", "argument"), [("step", 1), ("sparse", [5, 5])])
def test_an_update_is_in_place_unless_a_snapshot_is_held(folder, name, argument):
    signatures, table = opened(folder)
    for _ in range(3):
        signatures[name](argument)
    before = address(table)
    signatures[name](argument)
    assert address(table) == before
    for view in (lambda x: x, lambda x: x[5]):
        snapshot = view(table.read_value())
        expected = snapshot.numpy()
        signatures[name](argument)
        signatures[name](argument)
        np.testing.assert_array_equal(snapshot, expected)
    assert table.numpy()[5, 0] == 8 * np.size(argument)


def test_a_failed_call_changes_nothing_that_its_check_guards(folder):
    signatures, table = opened(folder)
    for _ in range(3):
        signatures["step"](0)
    with pytest.raises(tensorlet.errors.InvalidArgumentError, match="7"):
        signatures["step"](7)
    assert (table.numpy() == 3).all()


def test_a_check_after_an_update_does_not_repeat_it(folder):
    signatures, table = opened(folder)
    for _ in range(3):
        signatures["dense"](0)
    with pytest.raises(tensorlet.errors.InvalidArgumentError):
        signatures["dense"](ROWS)
    assert (table.numpy() == 4).all()


@pytest.mark.parametrize(("name", "arguments"), [("swap", ()), ("looped", (5,))])
def test_updates_agree_with_tensorflow(folder, name, arguments):
    (signatures, table), reference = opened(folder), Stateful()
    got = [signatures[name](*arguments)["output_0"] for _ in range(4)]
    np.testing.assert_array_equal(got, [getattr(reference, name)(*arguments) for _ in range(4)])
    np.testing.assert_array_equal(table.numpy(), reference.table.numpy())
    report = signatures[name]._plan.explain([np.array(x, np.int32) for x in arguments])
    assert [step.kind for step in report.steps] == ["region"]


def test_readers_never_see_half_an_update(folder):
    signatures, table = opened(folder)
    torn = []

    def write():
        for _ in range(300):
            signatures["step"](0)

    def read():
        while any(writer.is_alive() for writer in writers):
            value = np.asarray(table.read_value(), copy=False)
            torn.extend([value] if value.min() != value.max() else [])

    writers = [threading.Thread(target=write) for _ in range(2)]
    threads = [*writers, threading.Thread(target=read)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not torn and (table.numpy() == 600).all()


def test_an_eager_scatter_is_in_place_unless_a_snapshot_is_held():
    table = tensorlet.Variable(np.zeros((ROWS, WIDTH), np.float32))
    delta = tensorlet.IndexedSlices(np.ones((2, WIDTH), np.float32), [1, 1])
    before = address(table)
    table.scatter_add(delta)
    assert address(table) == before
    snapshot = table[1]
    table.scatter_add(delta)
    table.scatter_nd_add([[1, 0]], [10.0])
    with pytest.raises(tensorlet.errors.InvalidArgumentError):
        table.scatter_add(tensorlet.IndexedSlices(delta.values, [1, ROWS]))
    assert (snapshot.numpy() == 2).all() and table.numpy()[1, :2].tolist() == [14, 4]


def test_a_sparse_optimizer_step_copies_a_table_only_for_a_snapshot():
    table, sums = (tensorlet.Variable(np.ones((1 << 16, WIDTH), np.float32)) for _ in range(2))
    given = {"var": table.handle, "accum": sums.handle, "lr": 1.0, "grad": np.ones((1, WIDTH), np.float32)}
    snapshot = table.read_value()
    tensorlet.raw_ops.ResourceSparseApplyAdagrad(**given, indices=[3])
    tracemalloc.start()
    tensorlet.raw_ops.ResourceSparseApplyAdagrad(**given, indices=[3])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20 and (snapshot.numpy() == 1).all()
    np.testing.assert_allclose(table.numpy()[2:4, 0], [1, 1 - 2**-0.5 - 3**-0.5], 1e-6)


def test_seeded_draws_are_compiled_and_move_on():
    def function(x):
        return tf.nn.dropout(x, 0.25, seed=3) + tf.random.normal([6, 5], seed=4)

    x = np.ones((6, 5), np.float32)
    plan, reference = plan_of(function, tf.TensorSpec(x.shape)), tf.function(function)
    for _ in range(3):
        np.testing.assert_allclose(plan.run([x])[0], reference(x), atol=1e-5)
    assert [step.kind for step in plan.explain([x]).steps if step.kind != "numpy"] == ["region"]


def test_an_eager_op_that_keeps_coming_is_compiled():
    from tensorlet.runtime.eager.executor import EXECUTOR

    x = np.random.default_rng(0).normal(size=(3, 701, 333)).astype(np.float32)
    for _ in range(80):
        for axis in (1, 2):
            got = tensorlet.raw_ops.Max(input=x, axis=axis)
            np.testing.assert_array_equal(got, x.max(axis))
    uses = EXECUTOR.prepare("Max", {}, [tensorlet.float32, tensorlet.int32])._uses
    assert sum(callable(use) for shapes, use in uses.items() if shapes[0] == x.shape) == 2
    with pytest.raises(tensorlet.errors.InvalidArgumentError, match="Max"):
        tensorlet.raw_ops.Max(input=x, axis=3)
