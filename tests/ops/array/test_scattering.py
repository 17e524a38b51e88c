import numpy as np

from tests.ops.harness import suite
from tests.ops.records import case, record, rejects, scenario
from tests.ops.slots import Slot, raw, side_by_side

ENDINGS = ("Update", "Add", "Sub", "Min", "Max")
POINTS = [[2, 1], [0, 3], [2, 1]]


@record(*(f"TensorScatter{ending}" for ending in ENDINGS), "ScatterNdNonAliasingAdd", "ScatterNd")
def _(g):
    def arguments(shape, indices, updates, dtype=np.float32, **attrs):
        name = "input" if g.op == "ScatterNdNonAliasingAdd" else "tensor"
        target = {"shape": np.array(shape, indices.dtype)} if g.op == "ScatterNd" else {name: g.array(shape, dtype)}
        return {**target, "indices": indices, "updates": g.array(updates, dtype), **attrs}

    for dtype in g.dtypes():
        yield case(**arguments((3, 4, 2), np.int32(POINTS), (3, 2), dtype))
    for dtype in g.dtypes("Tindices"):
        yield case(**arguments((4,), np.array([[[3], [0]]], dtype), (1, 2)))
    yield case(**arguments((3, 4), np.zeros((0, 2), np.int32), (0,)))
    yield case(**arguments((3, 4), np.int32([[0, 4], [1, 1], [-1, 0]]), (3,), bad_indices_policy="IGNORE"))
    for indices, updates in (
        ([[0, 4]], (1,)),
        ([[-1]], (1, 4)),
        ([[0]], (1, 3)),
        ([[0, 0, 0]], (1,)),
        ([[0, 0]], (2,)),
    ):
        yield rejects(**arguments((3, 4), np.int32(indices), updates))


def update(g, dtype, indices, updates):
    v = Slot(g.array((3, 4, 2), dtype, -50, 50), g.op)
    name = "resource" if v.resource and "Nd" not in g.op else "ref"
    change = raw(g.op)(**{name: v.handle}, indices=indices, updates=g.array(updates, dtype, 2, 5))
    return [v.initializer, change, v.read()]


@record(*(f"{prefix}ScatterNd{ending}" for prefix in ("", "Resource") for ending in ENDINGS))
def _(g):
    yield scenario(lambda: side_by_side(update(g, dtype, POINTS, (3, 2)) for dtype in g.dtypes()))
    yield scenario(lambda: update(g, np.float32, np.int64([[1]]), (1, 4, 2)))
    yield scenario(lambda: update(g, np.float32, [[0, 4]], (1, 2))[:2], fails=True)


@record(*(f"{prefix}Scatter{ending}" for prefix in ("", "Resource") for ending in (*ENDINGS, "Mul", "Div")))
def _(g):
    dtypes = g.dtypes("dtype" if g.op.startswith("Resource") else "T")
    yield scenario(lambda: side_by_side(update(g, dtype, [[2, 0, 2]], (1, 3, 4, 2)) for dtype in dtypes))
    others = ((np.int64([1, 1]), ()), (1, (4, 2)), (np.int32([]), (0, 4, 2)))
    yield scenario(lambda: side_by_side(update(g, np.float32, *other) for other in others))
    yield scenario(lambda: update(g, np.float32, [3], ())[:2], fails=True)


@record("InplaceUpdate")
@record("InplaceAdd", "InplaceSub", untestable=dict.fromkeys(["bool", "string"], "the kernel rejects it"))
def _(g):
    for dtype in g.dtypes():
        if g.op == "InplaceUpdate" or dtype.kind not in "bO":
            yield case(x=g.array((4, 2), dtype), i=[3, 0, 3], v=g.array((3, 2), dtype))
    yield case(x=g.array((4,)), i=[-1, 5], v=g.array((2,)))
    yield rejects(x=g.array((4, 2)), i=[0], v=g.array((1, 3)))
    yield rejects(x=g.array((4, 2)), i=0, v=g.array((1, 2)))


@record("DynamicStitch", "ParallelDynamicStitch")
def _(g):
    for dtype in g.dtypes():
        yield case(indices=[5, [4, 1], [[0], [3], [2]]], data=[g.array((*s, 2), dtype) for s in ((), (2,), (3, 1))])
    yield case(indices=[np.int32([])], data=[g.array((0, 3))])
    if g.op == "DynamicStitch":
        yield case(indices=[[0, 1, 2], [1]], data=[[7, 8, 9], [1]])
    yield rejects(indices=[[0, -1]], data=[g.array((2,))])
    yield rejects(indices=[[0], [1]], data=[g.array((1, 2)), g.array((1, 3))])
    yield rejects(indices=[[0, 1]], data=[g.array((3,))])


test_op = suite(__name__)
