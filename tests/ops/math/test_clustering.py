from tests.ops.harness import suite
from tests.ops.records import case, record, rejects


@record("NearestNeighbors")
def _(g):
    for k in (1, 3, 9):
        yield case(points=g.array((6, 3)), centers=g.array((5, 3)), k=k)
    yield rejects(points=g.array((6, 3)), centers=g.array((5, 2)), k=1)


test_op = suite(__name__)
