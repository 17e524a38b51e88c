"""Checks of the gradients that a record's cases cannot cover: ops with resources, variants, branches or chance.

A function that takes `tf` runs with TensorFlow and with Tensorlet, and the two must give the same.
"""

from statistics import NormalDist

import numpy as np
import pytest
import tensorflow

import tensorlet
from tensorlet.core.raw import ops

PROGRAMS = {}
X = np.random.default_rng(0).uniform(-1, 1, (4, 3, 2)).astype(np.float32)


def checks(*names):
    """Registers `check(op)` for each op that is named."""

    def register(check):
        PROGRAMS.update(dict.fromkeys(names, check))
        return check

    return register


def assert_same_in_both(program):
    for got, want in zip(program(tensorlet), program(tensorflow), strict=True):
        assert type(got).__name__.endswith("Slices") == type(want).__name__.endswith("Slices")
        np.testing.assert_allclose(tensorlet.convert_to_tensor(got), tensorflow.convert_to_tensor(want), 1e-5, 1e-6)


def differentiated(tf, function, *values):
    """The gradients of the sum of the sines of a function's result."""
    sources = [x if isinstance(x, tf.Variable) else tf.convert_to_tensor(x) for x in values]
    with tf.GradientTape() as tape:
        tape.watch(sources)
        y = tf.sin(function(*sources))
    return tape.gradient(y, sources)


def in_session(tf, build, *feeds):
    """The gradient of the sum of the sines of `build(x, choice)`, for each value of `choice`.

    Tensorlet's `gradients` rewrites these ops first, so it is asked through a tape too, which uses their own rules.
    """
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x, choice = tf.constant(X), tf.compat.v1.placeholder(tf.bool, [])
        both = tf.gradients(tf.sin(build(x, choice)), x)
        both += differentiated(tf, lambda x: build(x, choice), x) if tf is tensorlet else both
        return [g for value in feeds for g in session.run(both, {choice: value})]


@checks("ReadVariableOp", "ResourceGather", "ResourceGatherNd")
def variables(op):
    uses = {
        "ReadVariableOp": [lambda tf, v: v * v, lambda tf, v: tf.gather(tf.cast(v * 1, tf.float64), [1, 1])],
        "ResourceGather": [
            lambda tf, v: v.sparse_read(2),
            lambda tf, v: v.sparse_read([[0, 3], [3, 3]]) * v.sparse_read([1]),
            lambda tf, v: v.sparse_read([1]) * v,
            lambda tf, v: tf.gather(tf.identity(v.read_value()), [1, 1]),
        ],
        "ResourceGatherNd": [lambda tf, v: v.gather_nd([[1], [1]]), lambda tf, v: v.gather_nd([[1, 2], [0, 0]])],
    }

    def program(tf):
        def derive(use, variable):
            return differentiated(tf, lambda v: use(tf, v), variable)[0]

        variable = tf.Variable(X)
        return [run(use, variable) for use in uses[op] for run in (derive, tf.function(derive))]

    assert_same_in_both(program)
    if op == "ResourceGather":  # TensorFlow's gradient with batch_dims serves tensors only
        rows = [[0, 2], [1, 1], [2, 0], [0, 0]]

        def gather(v):
            return tensorlet.raw_ops.ResourceGather(resource=v.handle, indices=rows, dtype=v.dtype, batch_dims=1)

        want = differentiated(tensorflow, lambda x: tensorflow.gather(x, rows, batch_dims=1), X)
        np.testing.assert_allclose(differentiated(tensorlet, gather, tensorlet.Variable(X))[0], want[0], 1e-5)


@checks("AccumulateNV2", "XlaSharding", "XlaEinsum", "RefIdentity", "ApproxTopK")
def by_an_equal(op):
    """TensorFlow runs these only in a graph or under XLA, so it differentiates another op that does the same."""
    ours, theirs = {
        "AccumulateNV2": (lambda x: ops.AccumulateNV2([x, x * x], shape=X.shape), lambda x: x + x * x),
        "XlaSharding": (ops.XlaSharding, tensorflow.identity),
        "XlaEinsum": (
            lambda x: ops.XlaEinsum(x, x * x, equation="abc,dbc->da"),
            lambda x: tensorflow.einsum("abc,dbc->da", x, x * x),
        ),
        "RefIdentity": (ops.RefIdentity, tensorflow.identity),
        "ApproxTopK": (
            lambda x: ops.ApproxTopK(x, k=2, reduction_dimension=1)[0],
            lambda x: tensorflow.math.top_k(tensorflow.transpose(x, [0, 2, 1]), 2)[0],
        ),
    }[op]
    assert_same_in_both(lambda tf: differentiated(tf, ours if tf is tensorlet else theirs, X))


@checks(
    "SparseTensorToCSRSparseMatrix", "DenseToCSRSparseMatrix", "CSRSparseMatrixToSparseTensor",
    "CSRSparseMatrixToDense", "SparseMatrixTranspose", "SparseMatrixMatMul", "SparseMatrixSparseMatMul",
)  # fmt: skip
def csr_matrices(op):
    """Against the same products of dense matrices with zeros in them."""
    mask, kind = X[:2, :2] > -0.3, {"type": tensorlet.float32}

    def sparse(x):
        a = ops.DenseToCSRSparseMatrix(x, np.argwhere(mask))
        b = ops.SparseTensorToCSRSparseMatrix(*ops.CSRSparseMatrixToSparseTensor(a, **kind))
        square = ops.SparseMatrixSparseMatMul(a, ops.SparseMatrixTranspose(b, **kind), transpose_a=True, **kind)
        product = ops.SparseMatrixMatMul(a, x, adjoint_a=True, transpose_b=True, transpose_output=True)
        return ops.CSRSparseMatrixToDense(square, **kind) + product

    def dense(x):
        a = tensorflow.linalg.matrix_transpose(x * mask)
        return a @ a + tensorflow.linalg.matrix_transpose(tensorflow.matmul(a, x, transpose_b=True))

    assert_same_in_both(lambda tf: differentiated(tf, sparse if tf is tensorlet else dense, X[:2, :2]))


@checks("CompositeTensorVariantFromComponents", "CompositeTensorVariantToComponents")
def packed_composites(op):
    def through(x):
        packed = ops.CompositeTensorVariantFromComponents([x * x, tensorlet.constant([1]), x], metadata="")
        return ops.CompositeTensorVariantToComponents(packed, metadata="", Tcomponents=["float32", "int32", "float32"])[
            0
        ]

    assert_same_in_both(lambda tf: differentiated(tf, through if tf is tensorlet else tf.square, X))


@checks("PreventGradient")
def prevented(op):
    with pytest.raises(LookupError, match="Reason: no way"):
        differentiated(tensorlet, lambda x: tensorlet.raw_ops.PreventGradient(input=x, message="no way"), X)


@checks("RaggedTensorToVariant", "RaggedTensorFromVariant")
def ragged_variants(op):
    def program(tf):
        def there_and_back(x, batched):
            held = tf.raw_ops.RaggedTensorToVariant(
                rt_nested_splits=[np.int64([0, 1, 1, 4])], rt_dense_values=x, batched_input=batched
            )
            return tf.raw_ops.RaggedTensorFromVariant(
                encoded_ragged=held, input_ragged_rank=1 - batched, output_ragged_rank=1, Tvalues=x.dtype
            )[1]

        return [differentiated(tf, lambda x, b=batched: there_and_back(x, b), X)[0] for batched in (False, True)]

    assert_same_in_both(program)


@checks("Switch", "RefSwitch", "Merge", "RefMerge")
def branches(op):
    def program(tf):
        prefix = "Ref" * (tf is tensorlet and op.startswith("Ref"))
        switch, merge = getattr(tf.raw_ops, prefix + "Switch"), getattr(tf.raw_ops, prefix + "Merge")

        def build(x, choice):
            (no, yes), (_, other) = switch(data=x, pred=choice), switch(data=x * 2, pred=choice)
            return merge(inputs=[no * no, yes * other])[0]

        return in_session(tf, build, False, True)

    assert_same_in_both(program)


@checks("Enter", "RefEnter", "Exit", "RefExit", "NextIteration", "RefNextIteration")
def old_loops(op):
    with pytest.raises(tensorlet.errors.UnimplementedError, match="version 1 loop"):
        differentiated(tensorlet, lambda x: getattr(ops, op)(x, **{"frame_name": "f"} if "Enter" in op else {}), X)


KINDS = "Read", "Write", "Gather", "Scatter", "Concat", "Split"


@checks(*(f"TensorArray{kind}{version}" for kind in KINDS for version in ("", "V2", "V3")))
def tensor_arrays(op):
    """TensorFlow differentiates these only with control flow version 1, so it computes the same without an array."""
    version, joins = op[-2:] if op[-1].isdigit() else "", "Concat" in op or "Split" in op

    def call(kind, *inputs, **attrs):
        return getattr(ops, f"TensorArray{kind}{version}")(*inputs, **attrs)

    def ours(x, _):
        made = call("", 3, dtype=x.dtype, clear_after_read=False)
        handle, flow = made if version == "V3" else (made, 0.0)
        if joins:
            return call("Concat", handle, call("Split", handle, x, [1, 0, 3], flow), dtype=x.dtype)[0] * X
        flow = call("Scatter", handle, [2, 0], x[1:3], call("Write", handle, 1, x[0] * x[3], flow))
        return call("Gather", handle, [1, 2], flow, dtype=x.dtype) * call("Read", handle, 1, flow, dtype=x.dtype)

    def theirs(x, _):
        return x * X if joins else tensorflow.stack([x[0] * x[3], x[1]]) * (x[0] * x[3])

    assert_same_in_both(lambda tf: in_session(tf, ours if tf is tensorlet else theirs, False))


@checks("BlockLSTMV2")
def reordered_gates(op):
    """TensorFlow's gradient takes the gates in the first version's order, so that version answers."""
    rng = np.random.default_rng(0)
    shapes = {"x": (4, 3, 5), "cs_prev": (3, 2), "h_prev": (3, 2), "w": (7, 8), "wci": 2, "wcf": 2, "wco": 2, "b": 8}
    values = [rng.uniform(-1, 1, shape).astype(np.float32) for shape in shapes.values()]

    def program(tf):
        def run(*operands):
            given = dict(zip(shapes, operands), seq_len_max=np.int64(4), use_peephole=True, cell_clip=0.0)
            if tf is tensorlet:
                outputs = tf.raw_ops.BlockLSTMV2(**given)
            else:
                swapped = {name: tf.gather(given[name], [0, 1, 4, 5, 2, 3, 6, 7], axis=-1) for name in "wb"}
                outputs = tf.raw_ops.BlockLSTM(**given | swapped, forget_bias=0.0)
            return outputs.cs + outputs.h * 2

        return differentiated(tf, run, *values)

    assert_same_in_both(program)


@checks("RandomGamma")
def gamma_samples(op):
    alpha = tensorlet.constant(np.abs(X[0]) * 5 + 0.5)
    with tensorlet.GradientTape() as tape:
        tape.watch(alpha)
        samples = tensorlet.raw_ops.RandomGamma(shape=[5], alpha=alpha)
    slopes = tensorflow.raw_ops.RandomGammaGrad(alpha=alpha.numpy(), sample=samples.numpy())
    np.testing.assert_allclose(tape.gradient(samples, alpha), slopes.numpy().sum(0), 1e-4)


@checks("StatelessParameterizedTruncatedNormal")
def truncated_samples(op):
    """Each sample must move as the point with its quantile does."""
    parameters = np.array([[0.5, 2.0, -1.0, 3.0], [-1.0, 0.5, -0.5, np.inf], [0.0, 1.0, -np.inf, -2.0]])

    def bounds(mean, deviation, low, high):
        normal = NormalDist(mean, deviation)
        return normal, normal.cdf(low), normal.cdf(high) - normal.cdf(low)

    def moved(row, sample, change):
        (normal, start, mass), (other, new_start, new_mass) = bounds(*row), bounds(*(row + change))
        return other.inv_cdf(new_start + (normal.cdf(sample) - start) / mass * new_mass)

    sources = [tensorlet.constant(column) for column in parameters.T]
    with tensorlet.GradientTape() as tape:
        tape.watch(sources)
        given = dict(zip(["means", "stddevs", "minvals", "maxvals"], sources))
        samples = tensorlet.raw_ops.StatelessParameterizedTruncatedNormal(shape=[6, 3], seed=[1, 2], **given)
    for got, change in zip(tape.gradient(samples, sources), np.eye(4) * 1e-6):
        pairs = zip(parameters, samples.numpy().T)
        want = [sum(moved(row, x, change) - moved(row, x, -change) for x in drawn) / 2e-6 for row, drawn in pairs]
        np.testing.assert_allclose(got, want, 1e-6, 1e-6)


@checks(
    "PartitionedCall",
    "StatefulPartitionedCall",
    "If",
    "StatelessIf",
    "Case",
    "StatelessCase",
    "While",
    "StatelessWhile",
)
def functions(op):
    """The bodies of the stateful forms read a variable."""
    stateless = op.startswith(("Stateless", "Partitioned"))

    def program(tf):
        gain = 1.5 if stateless else tf.Variable(1.5)

        def step(x):
            return tf.tanh(x * gain)

        def apply(x, n):
            if op.endswith("If"):
                return tf.cond(n > 0, lambda: step(x), lambda: x * x)
            if op.endswith("Case"):
                return tf.switch_case(n, [lambda: x * x, lambda: -x, lambda: step(x)])
            if op.endswith("While"):
                return tf.while_loop(lambda i, y: i < n, lambda i, y: (i + 1, step(y) * x), (0, x))[1]
            return tf.function(step)(x)

        made = tf.function(apply).get_concrete_function(tf.constant(X), tf.constant(0)).graph.get_operations()
        assert tf is tensorflow or op in {operation.type for operation in made}
        derive = tf.function(lambda n: differentiated(tf, lambda x, *_: apply(x, n), X, *[gain][stateless:]))
        return [g for n in (0, 2) for g in derive(tf.constant(n))]

    assert_same_in_both(program)


def _list_uses(tf):
    """For each op on lists or optionals, a function of `X` that goes through it."""
    raw, floats, shaped = tf.raw_ops, {"element_dtype": tf.float32}, {"element_shape": [3, 2]}

    def listed(x):
        return raw.TensorListFromTensor(tensor=x, **shaped)

    def stacked(held):
        return raw.TensorListStack(input_handle=held, **shaped, **floats)

    def weighted(held):
        rows = stacked(held)
        return tf.cumsum(rows) * rows

    def popped(x):
        rest, last = raw.TensorListPopBack(input_handle=listed(x), **shaped, **floats)
        return weighted(rest) * last

    def split(x):
        return raw.TensorListSplit(tensor=x, element_shape=[-1, 3, 2], lengths=np.int64([1, 0, 3]))

    def rejoined(x):
        return X * raw.TensorListConcat(input_handle=split(x), element_shape=[None, 3, 2], **floats)[0]

    def optional(x):
        held = raw.OptionalFromValue(components=[x, x * x])
        return tf.multiply(
            *raw.OptionalGetValue(optional=held, output_types=[x.dtype] * 2, output_shapes=[x.shape] * 2)
        )

    order = {"indices": [2, 0, 3, 1]}
    uses = {
        "FromTensor": lambda x: weighted(listed(x)),
        "Stack": lambda x: weighted(listed(x)),
        "Resize": lambda x: weighted(raw.TensorListResize(input_handle=listed(x), size=2)),
        "GetItem": lambda x: raw.TensorListGetItem(input_handle=listed(x), index=2, **shaped, **floats),
        "SetItem": lambda x: weighted(raw.TensorListSetItem(input_handle=listed(x), index=1, item=x[0] * x[1])),
        "PushBack": lambda x: weighted(raw.TensorListPushBack(input_handle=listed(x), tensor=x[0] * x[1])),
        "PopBack": popped,
        "Gather": lambda x: raw.TensorListGather(input_handle=listed(x), indices=[3, 0], **shaped, **floats),
        "Scatter": lambda x: weighted(raw.TensorListScatter(tensor=x, **order, **shaped)),
        "ScatterV2": lambda x: weighted(raw.TensorListScatterV2(tensor=x, **order, **shaped, num_elements=5)),
        "ScatterIntoExistingList": lambda x: weighted(
            raw.TensorListScatterIntoExistingList(input_handle=listed(x), tensor=x[:2] * x[2:], indices=[3, 1])
        ),
        "Split": rejoined,
        "Concat": rejoined,
        "ConcatV2": lambda x: (
            X
            * raw.TensorListConcatV2(
                input_handle=split(x), element_shape=[-1, 3, 2], leading_dims=np.int64([]), **floats
            )[0]
        ),
    }
    optionals = dict.fromkeys(["OptionalFromValue", "OptionalGetValue"], optional)
    return {"TensorList" + name: use for name, use in uses.items()} | optionals


@checks(*_list_uses(tensorlet))
def lists(op):
    def program(tf):
        def derive(x):
            return differentiated(tf, _list_uses(tf)[op], x)[0]

        return [derive(X), tf.function(derive)(X)]

    assert_same_in_both(program)


@checks("EagerPyFunc")
def python_function(op):
    def program(tf):
        return differentiated(tf, tf.function(lambda x: tf.py_function(tf.square, [x], tf.float32), autograph=False), X)

    assert_same_in_both(program)
