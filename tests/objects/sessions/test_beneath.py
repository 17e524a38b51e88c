"""The private forms beneath the C library, against what TensorFlow's C API is known to do."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from tensorlet.compat import v1 as tf
from tensorlet.errors import CancelledError, InternalError, InvalidArgumentError, NotFoundError

from tensorlet.objects.sessions.runner import Runner, check_feeds
from tensorlet.objects.v1.descriptions import Description, attr_metadata, typed_attr
from tensorlet.objects.v1.function_defs import copy_function, functions_in, graph_to_function
from tensorlet.objects.v1.gradients import add_gradients
from tensorlet.objects.v1.importing import CONTROL, ImportOptions, import_into
from tensorlet.objects.v1.loops import WhileLoop


@pytest.fixture
def graph():
    with tf.Graph().as_default() as graph:
        yield graph


def describe(graph, op, name, *inputs, device="", **attrs):
    description = Description(graph, op, name)
    description.inputs, description.device = list(inputs), device
    for key, value in attrs.items():
        description.set_attr(key, value)
    return description.finish()


def run(graph, fetches, feeds=None):
    feeds = feeds or {}
    return [y.tolist() for y in Runner(graph).prepare(list(feeds), fetches).run(list(feeds.values()))]


def test_named_tensors_pass_between_threads_that_plan_at_once(graph):
    queue = tf.raw_ops.FIFOQueueV2(component_types=[tf.float32], capacity=1)
    item = tf.placeholder(tf.float32, name="arg_tensor_enqueue_0")
    tf.raw_ops.QueueEnqueueV2(handle=queue, components=[item], name="fifo_queue_enqueue_0")
    tf.raw_ops.QueueDequeueV2(handle=queue, component_types=[tf.float32], name="fifo_queue_dequeue_0")
    for _ in range(20):
        with ThreadPoolExecutor(2) as pool, closing(Runner(graph)) as runner:
            taken = pool.submit(lambda of: [of.dequeue_named_tensor(0)[0] for _ in range(3)], runner)
            for n in range(3):
                pool.submit(runner.enqueue_named_tensor, 0, np.array(n, np.float32), tf.float32).result(120)
            assert taken.result(120) == [0, 1, 2]


def test_descriptions(graph):
    x, y = tf.constant([1.0, 2.0], name="x"), tf.constant([1.0, 2.0, 3.0])
    for op, name, inputs, attrs in [
        ("Neg", "x", [x], {}),
        ("Ngate", "n", [x], {}),
        ("Placeholder", "n", [], {}),
        ("AddV2", "n", [x], {}),
        ("AddN", "n", [x], {}),
        ("Neg", "n", [x], {"T": tf.int32}),
        ("AddV2", "n", [x, y], {}),
    ]:
        with pytest.raises(InvalidArgumentError, match=f"'{name}'"):
            describe(graph, op, name, *inputs, **attrs)
    assert len(graph.get_operations()) == 2
    total = describe(graph, "AddN", "n", [x, x], note="abc", shapes=(tf.TensorShape([1, 2]), tf.TensorShape(None)))
    assert run(graph, total.outputs) == [[2, 4]]
    assert [attr_metadata(total, key) for key in ("note", "N", "shapes")] == [
        (False, -1, "string", 3),
        (False, -1, "int", -1),
        (True, 2, "shape", 2),
    ]
    assert attr_metadata(describe(graph, "Squeeze", "s", x), "squeeze_dims") == (True, 0, "int", -1)
    for error, action in [
        (InvalidArgumentError, lambda: attr_metadata(total, "absent")),
        (NotFoundError, lambda: typed_attr(total, "absent", "float")),
        (InvalidArgumentError, lambda: typed_attr(total, "N", "float")),
    ]:
        with pytest.raises(error):
            action()


@pytest.mark.parametrize(("name", "device"), [("a b", ""), ("n", "/device:GPU:7")])
def test_a_bad_name_or_device_fails_any_run(graph, name, device):
    describe(graph, "NoOp", name, device=device)
    with pytest.raises(InvalidArgumentError, match=name):
        run(graph, [tf.constant(1)])


def test_import_options(graph):
    def source():
        with tf.Graph().as_default() as other:
            with tf.control_dependencies([tf.no_op("gate")]):
                a = tf.constant(1.0, name="a")
            tf.negative(a, "b")
        return other.as_graph_def()

    import_into(graph, source(), ImportOptions(prefix="p"))
    assert import_into(graph, source(), ImportOptions("p", uniquify_prefix=True)).names["a"] == "p_1/a"
    a, first = tf.constant(5.0, name="a"), tf.no_op("first")
    count = graph.version
    for options in (ImportOptions(), ImportOptions("q", return_tensors=[("z", 0)])):
        with pytest.raises(InvalidArgumentError):
            import_into(graph, source(), options)
    unknown = source()
    unknown.node[2].op = "Negg"
    with pytest.raises(NotFoundError, match="Did you mean 'Neg'"):
        import_into(graph, unknown, ImportOptions("q"))
    assert graph.version == count
    mapping = {("a", 0): a, ("ghost", 1): a, ("gate", CONTROL): a.op}
    options = ImportOptions("", True, False, "/cpu:0", mapping, [first], [("a", 0), ("b", 0)], ["a", "gate"])
    results = import_into(graph, source(), options)
    assert (results.tensors[0], results.operations[0].name, results.missing_unused) == (a, "a_1", [("ghost", 1)])
    assert [op.control_inputs for op in results.operations] == [[a.op, first], [first]]
    assert (results.tensors[1].device, run(graph, results.tensors)) == ("/cpu:0", [5, -5])
    results = import_into(graph, source(), ImportOptions("r", control_dependencies=[first], return_operations=["b"]))
    assert results.operations[0].control_inputs == []


def test_runner(graph):
    x = tf.placeholder(tf.float32, [1])
    y, runner = -x, Runner(graph)
    assert runner.prepare([x], [y]).run([np.float32([1, 2])])[0].tolist() == [-1, -2]
    runner.extend()
    late = -y
    for action in (
        lambda: runner.prepare([x], [late]),
        lambda: runner.prepare([], [y]).run([]),
        lambda: check_feeds([x], [tf.int32]),
        lambda: runner.prepare([x, x], [y]),
        lambda: runner.prepare([y], [y]),
        lambda: runner.prepare([x], []),
        lambda: Runner(graph, config=b"\xff"),
    ):
        with pytest.raises(InvalidArgumentError):
            action()
    runner.extend()
    prepared = runner.prepare([x], [late])
    runner.close(), runner.close()
    with pytest.raises(CancelledError):
        prepared.run([np.float32([1])])
    with pytest.raises(NotFoundError):
        Runner(graph, "elsewhere")


def test_named_tensors(graph):
    queue = tf.FIFOQueue(2, tf.int32)
    queue.enqueue(tf.placeholder(tf.int32, name="arg_tensor_enqueue_3"), name="fifo_queue_enqueue_3")
    queue.dequeue(name="fifo_queue_dequeue_3")
    runner, value = Runner(graph), np.int32([4])
    runner.enqueue_named_tensor(3, value, tf.int32)
    value[0] = 0
    assert runner.dequeue_named_tensor(3) == ([4], tf.int32)
    with pytest.raises(InternalError):
        runner.dequeue_named_tensor(4)


def test_while_loop_and_gradients(graph):
    x, unused = tf.placeholder(tf.float32, []), tf.constant(1.0)
    loop = WhileLoop(graph, [x, tf.constant(0)])
    with pytest.raises(InvalidArgumentError, match="cond_output"):
        loop.finish()
    loop.name = "w"
    with loop.cond_graph.as_default():
        loop.cond_output = tf.less(loop.cond_inputs[0], 20, name="less")
    with loop.body_graph.as_default():
        loop.body_outputs = [tf.multiply(loop.body_inputs[0], 3, name="times"), tf.constant(7)]
    y, last = loop.finish()
    wanted = ["Enter", "Merge", "LoopCond", "Switch", "NextIteration", "Exit", "Exit_1", "cond/less", "body/times"]
    assert {f"w/{name}" for name in wanted} <= {op.name for op in graph.get_operations()}
    (slope,), (again,) = add_gradients(graph, [y], [x]), add_gradients(graph, [-x], [x])
    assert run(graph, [y, last, slope], {x: np.array(1, np.float32)}) == [27, 7, 27]
    assert (slope.name.split("/")[0], again.name.split("/")[0]) == ("gradients", "gradients_1")
    assert add_gradients(graph, [tf.stop_gradient(x)], [x]) == [None]
    for xs, prefix in [([unused], None), ([x], "w")]:
        with pytest.raises(InvalidArgumentError):
            add_gradients(graph, [y], xs, prefix=prefix)


def test_functions(graph):
    x = tf.placeholder(tf.float32, name="My-In")
    n = tf.negative(x, "n")
    function = graph_to_function(graph, "f", [x], [n, n])
    names = [[item.name for item in items] for items in (function.signature.output_arg, function.node_def)]
    assert (function.signature.input_arg[0].name, names) == ("my_in", [["n", "n_0"], ["n_1"]])
    assert graph_to_function(graph, "f", [x], [x], [], append_hash=True).signature.name.startswith("f_")
    host = tf.Graph()
    copy_function(host, function), copy_function(host, function)
    for action in (
        lambda: graph_to_function(graph, "g", [x, x], [n]),
        lambda: graph_to_function(graph, "g", [x], [n, n], output_names=["a", "a"]),
        lambda: graph_to_function(graph, "g", [], [n], [n.op]),
        lambda: copy_function(host, graph_to_function(graph, "f", [x], [n])),
        lambda: copy_function(host, graph_to_function(graph, "Neg", [x], [n])),
    ):
        with pytest.raises(InvalidArgumentError):
            action()
    with host.as_default():
        assert run(host, describe(host, "f", "call", tf.constant(2.0)).outputs) == [-2, -2]
    assert functions_in(host) == [function]
