import numpy as np

from tests.ops.harness import suite
from tests.ops.records import case, record, rejects
from tests.ops.texts import named, sparse


@record("SparseToDense")
def _(g):
    def arguments(parts, default=None, index=np.int64):
        indices, values, shape = parts
        default = g.array((), values.dtype) if default is None else default
        parts = np.asarray(indices, index), np.asarray(shape, index), values, default
        return named("sparse_indices output_shape sparse_values default_value", parts)

    for dtype in g.dtypes():
        yield case(**arguments(sparse(g, (3, 2, 4), dtype)))
    for density in (0, 1):
        yield case(**arguments(sparse(g, (3, 2), density=density), index=np.int32))
    yield case(**arguments(sparse(g, (0, 2))))
    yield case(**arguments(([1, 3], np.float32(5), [4])))
    yield case(**arguments((2, g.array((), object), [4])))
    yield case(**arguments(([3, 1, 3], np.int32([1, 2, 3]), [4])), validate_indices=False)
    for indices in ([3, 1], [1, 1], [1, 4], [-1, 1], [0, 1, 2]):
        yield rejects(**arguments((indices, np.int32([1, 2]), [4])))
    yield rejects(**arguments(([[0, 2]], np.int32([1]), [2, 2])), validate_indices=False)


@record("SparseReshape")
def _(g):
    indices, _, shape = sparse(g, (2, 3, 4), shuffled=True)
    for new in ([24], [-1, 4], [2, 3, 4], [4, -1, 1, 2]):
        yield case(input_indices=indices, input_shape=shape, new_shape=new)
    yield case(input_indices=indices[:0], input_shape=[0, 3, 4], new_shape=[-1, 2])
    yield case(input_indices=indices[:0], input_shape=[2, 3, 0], new_shape=[6, 0])
    yield case(input_indices=[[2**30, 5]], input_shape=[2**31, 2**31], new_shape=[-1])
    for new in ([5, -1], [-1, -1], [25], [-2, -12], [0, -1]):
        yield rejects(input_indices=indices, input_shape=shape, new_shape=new)


@record("SparseReorder")
def _(g):
    names = "input_indices input_values input_shape"
    for dtype in g.dtypes():
        yield case(**named(names, sparse(g, (3, 2, 4), dtype, shuffled=True)))
    yield case(**named(names, sparse(g, (3, 2), density=0)))
    yield case(**named(names, ([[2**40, 1], [3, 2**40], [3, 0]], [1, 2, 3], [2**41, 2**41])))
    yield rejects(**named(names, ([0, 1], [1, 2], [2])))


@record("SparseFillEmptyRows", "RaggedFillEmptyRows")
def _(g):
    def arguments(indices, values, shape):
        default = g.array((), values.dtype)
        if g.op.startswith("Ragged"):
            return {"value_rowids": indices[:, 0], "values": values, "nrows": shape[0], "default_value": default}
        return {"indices": indices, "values": values, "dense_shape": shape, "default_value": default}

    for dtype in g.dtypes():
        yield case(**arguments(*sparse(g, (8, 3), dtype, 0.3)))
    for shape in ((9, 2, 2), (5,), (2, 0) if g.op.startswith("Ragged") else (0, 2)):
        for density in (0, 0.2, 1):
            for shuffled in (False, True):
                yield case(**arguments(*sparse(g, shape, density=density, shuffled=shuffled)))
    for row in (-1, 2):
        yield rejects(**arguments(np.int64([[row, 0]]), np.int32([1]), np.int64([2, 2])))


@record("SparseFillEmptyRowsGrad", "RaggedFillEmptyRowsGrad")
def _(g):
    for dtype in g.dtypes():
        yield case(reverse_index_map=[3, 0, 1], grad_values=g.array(5, dtype))
    yield case(reverse_index_map=np.int64([]), grad_values=g.array(2))
    yield rejects(reverse_index_map=[2], grad_values=g.array(2))


@record("SparseConcat")
def _(g):
    def arguments(*tensors):
        return named("indices values shapes", map(list, zip(*tensors)))

    for dtype in g.dtypes():
        yield case(**arguments(sparse(g, (3, 2), dtype), sparse(g, (3, 4), dtype)), concat_dim=1)
    for axis in (0, -1, 1):
        tensors = [sparse(g, (2, 3, 2), density=density, shuffled=True) for density in (0.5, 0, 1)]
        yield case(**arguments(*tensors), concat_dim=axis)
    yield rejects(**arguments(sparse(g, (3, 2)), sparse(g, (3, 4))), concat_dim=0)
    yield rejects(**arguments(sparse(g, (3, 2)), sparse(g, (3, 2))), concat_dim=2)


@record("SparseSlice")
def _(g):
    for dtype in g.dtypes():
        yield case(**named("indices values shape", sparse(g, (4, 5), dtype)), start=[1, 2], size=[2, 9])
    parts = named("indices values shape", sparse(g, (4, 5), shuffled=True))
    for start, size in (([0, 0], [4, 5]), ([5, 0], [1, 2]), ([1, 1], [0, 2])):
        yield case(**parts, start=start, size=size)
    yield rejects(**parts, start=[0], size=[1])


@record("SparseSliceGrad")
def _(g):
    indices = sparse(g, (4, 5))[0]
    kept = indices[(indices >= [1, 2]).all(1)] - [1, 2]
    parts = {"input_indices": indices, "input_start": [1, 2], "output_indices": kept}
    for dtype in g.dtypes():
        yield case(backprop_val_grad=g.array(len(kept), dtype), **parts)
    yield rejects(backprop_val_grad=g.array(len(kept) + 1), **parts)


@record("SparseSplit")
def _(g):
    for dtype in g.dtypes():
        yield case(**named("indices values shape", sparse(g, (4, 7), dtype)), split_dim=1, num_split=3)
    parts = named("indices values shape", sparse(g, (4, 5), density=0.2, shuffled=True))
    for axis, count in ((0, 1), (-2, 4), (1, 2)):
        yield case(**parts, split_dim=axis, num_split=count)
    yield rejects(**parts, split_dim=0, num_split=5)
    yield rejects(**parts, split_dim=2, num_split=2)


test_op = suite(__name__)
