import numpy as np

from tensorlet.core.signatures import signature
from tensorlet.ops.nn import activations
from tests.ops.harness import suite
from tests.ops.records import SPECIALS, case, gradient_departs, record, rejects

EDGES = np.float32([*SPECIALS, 6.0, 6.5, 1e-8, -1e-8, 20, -20, 100, -100])


@record(*activations.ACTIVATIONS, "LeakyRelu")
def _(g):
    for dtype in g.dtypes():
        yield case(features=g.array((3, 11), dtype, -8, 9))
    for features in (EDGES, g.array(()), g.array((0, 3))):
        yield case(features=features)
    if g.op == "LeakyRelu":
        for alpha in (0.0, 1.5, -0.5):
            yield case(features=EDGES, alpha=alpha)


@record(*activations.BACKPROP, "LeakyReluGrad")
def _(g):
    second = signature(g.op).inputs[1].name
    for dtype in g.dtypes():
        yield case(gradients=g.array((3, 11), dtype), **{second: g.array((3, 11), dtype, -8, 9)})
    yield case(gradients=g.array(EDGES.shape), **{second: EDGES})
    yield case(gradients=EDGES, **{second: -np.ones_like(EDGES)})
    yield rejects(gradients=g.array((3,)), **{second: g.array((4,))})


@record("BiasAdd", "BiasAddV1")
def _(g):
    for dtype in g.dtypes():
        yield case(value=g.array((2, 3, 5), dtype), bias=g.array((5,), dtype))
    yield case(value=g.array((0, 5)), bias=g.array((5,)))
    for value, bias in [((5,), (5,)), ((2, 5), (1,)), ((2, 5), (1, 5))]:
        yield rejects(value=g.array(value), bias=g.array(bias))
    if g.op == "BiasAdd":
        for shape in [(2, 3), (2, 3, 4), (2, 3, 4, 5), (2, 3, 1, 2, 3)]:
            yield case(value=g.array(shape), bias=g.array((3,)), data_format="NCHW")


@record("BiasAddGrad")
def _(g):
    for dtype in g.dtypes():
        yield case(out_backprop=g.array((2, 3, 5), dtype, low=0))
    for shape in [(2, 3), (2, 3, 4), (2, 3, 4, 5), (0, 3)]:
        yield case(out_backprop=g.array(shape), data_format="NCHW")
    yield rejects(out_backprop=g.array((3,)))


@record("L2Loss")
def _(g):
    for dtype in g.dtypes():
        yield case(t=g.array((2, 3), dtype))
    yield case(t=g.array(()))
    yield case(t=g.array((0,)))


@record("Softmax", "LogSoftmax")
def _(g):
    for dtype in g.dtypes():
        yield case(logits=g.array((3, 7), dtype))
    for shape in [(5,), (2, 3, 37), (4, 1), (0, 3), (3, 0)]:
        yield case(logits=g.array(shape))
    yield case(logits=np.float32([[1000, 999], [-np.inf, 0], [-np.inf, -np.inf], [np.inf, 0], [np.nan, 0]]))
    yield rejects(logits=g.array(()))


@record("SoftmaxCrossEntropyWithLogits")
def _(g):
    for dtype in g.dtypes():
        yield case(features=g.array((3, 5), dtype), labels=g.array((3, 5), dtype, 0, 0.4))
    for features, labels in [((3, 5), (5,)), ((3, 1), (1, 5)), ((0, 5), (0, 5))]:
        weights = g.array(labels, low=0)  # the gradient takes each row for a distribution
        yield case(features=g.array(features), labels=weights / weights.sum(-1, keepdims=True))
    yield case(features=np.float32([[1000, -1000], [0, -np.inf]]), labels=np.float32([[0, 1], [1, 0]]))
    yield rejects(features=g.array((5,)), labels=g.array((5,)))


@record("SparseSoftmaxCrossEntropyWithLogits")
def _(g):
    for dtype in g.dtypes():
        yield case(features=g.array((3, 5), dtype), labels=g.array((3,), np.int64, 0, 5))
    yield case(features=np.float32([[1000, -1000], [0, -np.inf]]), labels=np.int32([1, 0]))
    yield case(features=g.array((0, 5)), labels=np.int32([]))
    for labels in ([0, 5], [-1, 0], [0]):
        yield rejects(features=g.array((2, 5)), labels=np.int32(labels))


gradient_departs(
    "SoftmaxCrossEntropyWithLogits",
    why="TensorFlow leaves out the second output's gradient for the labels",
    when=lambda call, index: index == 1,
)

test_op = suite(__name__)
