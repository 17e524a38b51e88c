import numpy as np

from tests.ops.harness import suite
from tests.ops.records import case, record, rejects
from tests.ops.texts import named, sparse


def operand(g, name, dense, shape, dtype, **options):
    if dense:
        return {name: g.array(shape, dtype, 2)}
    return named(f"{name}_indices {name}_values {name}_shape", sparse(g, shape, dtype, low=2, **options))


@record("DenseToDenseSetOperation", "DenseToSparseSetOperation", "SparseToSparseSetOperation")
def _(g):
    def operands(first, second, dtype=np.int64, **options):
        a = operand(g, "set1", g.op.startswith("Dense"), first, dtype)
        return a | operand(g, "set2", "ToDense" in g.op, second, dtype, **options)

    for operation in ("a-b", "b-a", "intersection", "union"):
        for dtype in g.dtypes():
            yield case(**operands((2, 3, 4), (2, 3, 5), dtype), set_operation=operation)
        for first, second in (((3, 0), (3, 2)), ((0, 2), (0, 2)), ((2, 0), (2, 0))):
            yield case(**operands(first, second), set_operation=operation, validate_indices=False)
    yield rejects(**operands((2, 3), (3, 3)), set_operation="union")
    yield rejects(**operands((3,), (3,)), set_operation="union")
    yield rejects(**operands((2, 3), (2, 3)), set_operation="xor")
    if "ToSparse" in g.op:
        yield rejects(**operands((4, 5), (4, 5), shuffled=True), set_operation="union")


@record("SetSize")
def _(g):
    for dtype in g.dtypes():
        yield case(**operand(g, "set", False, (2, 3, 6), dtype))
    yield case(**operand(g, "set", False, (2, 3), np.int32, density=0))
    yield rejects(**operand(g, "set", False, (4, 5), np.int32, shuffled=True))


@record("EditDistance")
def _(g):
    def operands(first, second, dtype=np.int32, density=0.5):
        guess = operand(g, "hypothesis", False, first, dtype, density=density)
        return guess | operand(g, "truth", False, second, dtype, density=density)

    for dtype in g.dtypes():
        yield case(**operands((4, 6), (4, 7), dtype))
    for normalize in (True, False):
        yield case(**operands((30, 12), (30, 9)), normalize=normalize)
        yield case(**operands((3, 4, 3), (4, 3, 2), density=0.3), normalize=normalize)
        yield case(**operands((2, 2), (2, 2), density=0), normalize=normalize)
    yield rejects(**operands((2, 2), (2, 2, 2)))
    yield rejects(**operands((2,), (2,)))


test_op = suite(__name__)
