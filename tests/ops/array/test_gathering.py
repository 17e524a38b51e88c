import numpy as np

from tests.ops.harness import suite
from tests.ops.records import case, record, rejects, scenario
from tests.ops.slots import Slot, raw, side_by_side


@record("Gather")
def _(g):
    for dtype in g.dtypes("Tparams"):
        yield case(params=g.array((4, 2), dtype), indices=[[3, 0], [0, 1]])
    for dtype in g.dtypes("Tindices"):
        yield case(params=g.array((4,)), indices=np.array(2, dtype), validate_indices=False)
    yield case(params=g.array((0, 2)), indices=np.int32([]))
    for shape, indices in (((4,), [4]), ((4,), [-1]), ((), [0]), ((0, 2), [0])):
        yield rejects(params=g.array(shape), indices=indices)


@record("GatherV2")
def _(g):
    for dtype in g.dtypes("Tparams"):
        yield case(params=g.array((2, 4, 3), dtype), indices=[[3, 0], [0, 1]], axis=1)
    for dtype in g.dtypes("Tindices"):
        yield case(params=g.array((2, 4)), indices=np.array(2, dtype), axis=np.int64(-1))
    for shape, axis, batch_dims in (((2, 5), 1, 1), ((2, 5), 2, 1), ((2,), 3, 1), ((2, 3, 2), 2, -1), ((2, 3), 3, 2)):
        indices = g.array(shape, np.int32, 0, 3)
        yield case(params=g.array((2, 3, 4, 3)), indices=indices, axis=axis, batch_dims=batch_dims)
    yield case(params=g.array((0, 3)), indices=np.zeros((0, 2), np.int32), axis=1, batch_dims=1)
    yield case(params=g.array((2, 0)), indices=[7], axis=0)
    for indices, axis, batch_dims in (([[4], [0]], 1, 1), ([[0]] * 3, 1, 1), ([[0], [0]], 0, 1), ([0], 2, 0)):
        yield rejects(params=g.array((2, 4)), indices=indices, axis=axis, batch_dims=batch_dims)


@record("GatherNd")
def _(g):
    for dtype in g.dtypes("Tparams"):
        yield case(params=g.array((3, 4, 2), dtype), indices=[[[2, 3], [0, 1]]])
    for dtype in g.dtypes("Tindices"):
        yield case(params=g.array((3, 4)), indices=np.array([2, 1], dtype))
    for shape in ((0, 2), (2, 0)):
        yield case(params=g.array((3, 4)), indices=np.zeros(shape, np.int32))
    yield case(params=g.array((3, 4, 2)), indices=[[0, 4], [1, 1], [-1, 0]], bad_indices_policy="IGNORE")
    for indices in ([[0, 4]], [[-1]], [[0, 0, 0]], 0):
        yield rejects(params=g.array((3, 4)), indices=indices)
    yield rejects(params=g.array((0, 4)), indices=[[0]])


@record("ResourceGather", "ResourceGatherNd")
def _(g):
    def run(dtype, indices, **attrs):
        v = Slot(g.array((3, 4, 2), dtype))
        return [v.initializer, raw(g.op)(resource=v.handle, indices=indices, dtype=dtype, **attrs)]

    yield scenario(lambda: side_by_side(run(dtype, [[2, 1], [0, 2]]) for dtype in g.dtypes("dtype")))
    yield scenario(lambda: run(np.float32, np.int64([1])))
    yield scenario(lambda: run(np.float32, [[3]]), fails=True)
    if g.op == "ResourceGather":
        yield scenario(lambda: run(np.float32, [[3, 1], [0, 2], [1, 1]], batch_dims=1))


@record("UnravelIndex")
def _(g):
    for dtype in g.dtypes("Tidx"):
        yield case(indices=np.array([0, 7, 23], dtype), dims=np.array([2, 3, 4], dtype))
    yield case(indices=5, dims=[3, 2])
    for indices, dims in (([6], [3, 2]), ([0], [0, 2]), ([[0]], [2])):
        yield rejects(indices=indices, dims=dims)


test_op = suite(__name__)
