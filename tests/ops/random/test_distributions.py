from functools import partial
from itertools import cycle, product

import numpy as np
import tensorflow as tf

from tensorlet.core.signatures import signature
from tests.ops.harness import as_call, run_kernel, suite
from tests.ops.records import REQUIRED, SPECIALS, case, gradient_departs, record, rejects, scenario
from tests.ops.slots import Slot, raw, side_by_side

SEEDS = {"seed": 87654321, "seed2": -7}
SEED = {"seed": np.int64([2**40 + 5, -3])}
KEY = {"key": np.uint64([2**63 + 11]), "counter": np.uint64([2**64 - 2, 5]), "alg": 1}
"""The counter's low half is about to carry."""
STATE = np.int64([-300, 5, -(2**62)])
NOT_SHAPES = {d.name: "a shape is int32 or int64" for d in REQUIRED if d not in (tf.int32, tf.int64)}


def exactly(got, want):
    for g, w in zip(got, want, strict=True):
        np.testing.assert_array_equal(g, w, strict=True)


def stream(op):
    inputs = {arg.name for arg in signature(op).inputs}
    return KEY if "key" in inputs else SEED if "seed" in inputs else SEEDS


def bad_streams(op):
    if stream(op) is KEY:
        return [KEY | {"alg": 2}, KEY | {"alg": 7}, KEY | {"key": np.uint64([1, 2])}, KEY | {"counter": np.uint64([1])}]
    return [{"seed": [1, 2, 3]}] if stream(op) is SEED else []


def continues(op, **arguments):
    """A node takes up its stream where the last run left it."""
    return scenario(lambda: [raw(op)(**arguments, **SEEDS)] * 3)


def forms(name):
    return [f"Stateless{name}", f"Stateless{name}V2"]


@record(
    "RandomUniform", "RandomStandardNormal", "TruncatedNormal", "RandomUniformInt", *forms("RandomUniform"),
    *forms("RandomNormal"), *forms("TruncatedNormal"), *forms("RandomUniformInt"), *forms("RandomUniformFullInt"),
    untestable=dict.fromkeys(["uint32", "uint64"], "the kernel rejects it as the type of a seed"),
)  # fmt: skip
def _(g):
    bounded = "UniformInt" in g.op
    dtypes = g.dtypes("Tout" if g.op == "RandomUniformInt" else "dtype")

    def typed(dtype):
        if not bounded:
            return {"dtype": dtype}
        return {"minval": dtype.type(np.iinfo(dtype).min + 3), "maxval": dtype.type(np.iinfo(dtype).max // 3)}

    compare = None if "Normal" in g.op else exactly
    for dtype in dtypes:
        yield case(shape=[7, 43], **typed(dtype), **stream(g.op)).compared_by(compare)
    for shape in (np.int64([5]), np.int32([]), [0, 3]):
        yield case(shape=shape, **typed(dtypes[0]), **stream(g.op)).compared_by(compare)
    if stream(g.op) is SEEDS:
        yield continues(g.op, shape=[2, 3], **typed(dtypes[0]))
    elif stream(g.op) is KEY:
        yield case(shape=[3], **typed(dtypes[0]), **KEY | {"alg": 3}).compared_by(compare)
    else:
        for dtype in (np.int32, np.int64):
            yield case(shape=[3], **typed(dtypes[0]), seed=np.array([-1, 2], dtype)).compared_by(compare)
    for bad in bad_streams(g.op):
        yield rejects(shape=[3], **typed(dtypes[0]), **bad)
    yield rejects(shape=[-1], **typed(dtypes[0]), **stream(g.op))
    if bounded:
        yield rejects(shape=[2], minval=3, maxval=3, **stream(g.op))


@record("StatelessRandomGetKeyCounter", "StatelessRandomGetKeyCounterAlg")
def _(g):
    for seed in (np.int32([-1, 2]), np.int32([0, 0]), SEED["seed"]):
        yield case(seed=seed)
    yield rejects(seed=[1])


@record("StatelessRandomGetAlg")
def _(g):
    yield case()


def from_generator(op, state=STATE, **arguments):
    v = Slot(state)
    draw = raw(op)(resource=v.handle, **arguments)
    # TensorFlow's binomial kernel loses its update while the variable still shares its buffer with the initial value.
    unshare = tf.raw_ops.AssignAddVariableOp(resource=v.handle, value=np.zeros_like(state))
    return [v.initializer, unshare, draw, draw, v.read()]


@record("RngReadAndSkip", "RngSkip")
def _(g):
    def skip(algorithm, **rest):
        if g.op == "RngSkip":
            return from_generator(g.op, algorithm=algorithm, delta=3, **rest)
        return from_generator(g.op, alg=algorithm, delta=np.uint64(3), **rest)

    yield scenario(lambda: skip(1))
    yield scenario(lambda: skip(1, state=STATE[:2])[:3], fails=True)


@record(
    "StatefulUniform", "StatefulUniformInt", "StatefulUniformFullInt", "StatefulStandardNormalV2",
    "StatefulTruncatedNormal", untestable=NOT_SHAPES,
)  # fmt: skip
def _(g):
    def draw(dtype, shape):
        bounds = {"minval": tf.constant(-5, dtype), "maxval": tf.constant(99, dtype)}
        rest = bounds if g.op == "StatefulUniformInt" else {"dtype": dtype}
        return from_generator(g.op, shape=tf.constant(shape), algorithm=1, **rest)

    shapes = cycle([np.int32([3, 5]), np.int64([7])])
    yield scenario(lambda: side_by_side(draw(dtype, next(shapes)) for dtype in g.dtypes("dtype")))


@record("NonDeterministicInts", untestable=NOT_SHAPES)
def _(g):
    def unrelated(got, want):
        assert got[0].shape == want[0].shape
        assert np.unique([got[0], want[0]]).size > 20

    for dtype, shape in zip(g.dtypes("dtype"), cycle([np.int32([3, 4]), np.int64([12])])):
        yield case(shape=shape, dtype=dtype).compared_by(unrelated)


def test_unseeded_nodes_differ():
    call, _ = as_call("RandomUniform", case(shape=[8], dtype=tf.float32))
    assert not np.array_equal(run_kernel(call), run_kernel(call))


@record("RandomShuffle", "StatelessShuffle")
def _(g):
    for dtype in g.dtypes():
        yield case(value=g.array((9, 2), dtype), **stream(g.op))
    for shape in ((), (1,), (2,), (50,), (0, 2), (3, 0)):
        yield case(value=g.array(shape), **stream(g.op))
    if g.op == "RandomShuffle":
        yield continues(g.op, value=np.arange(10))


@record("Multinomial", "StatelessMultinomial")
def _(g):
    for dtype in g.dtypes():
        yield case(logits=g.array((3, 5), dtype), num_samples=3, **stream(g.op))
    yield case(logits=np.float32([SPECIALS, [-np.inf] * 7]), num_samples=20, output_dtype=tf.int32, **stream(g.op))
    yield case(logits=g.array((0, 2)), num_samples=20, **stream(g.op))
    yield case(logits=g.array((2, 2)), num_samples=0, **(SEEDS if g.op == "Multinomial" else {"seed": [1, 2]}))
    for shape, count in (((3,), 1), ((2, 0), 1), ((2, 2), -1)):
        yield rejects(logits=g.array(shape), num_samples=count, **stream(g.op))
    if g.op == "Multinomial":
        yield continues(g.op, logits=g.array((2, 9)), num_samples=5)


def per_parameter(op, count, values, index_type=np.int32):
    """A stateless op takes the whole shape; a stateful one, the part before that of its parameters."""
    return np.array([count, *(np.shape(values) if op.startswith("Stateless") else ())], index_type)


@record("RandomGamma", "StatelessRandomGammaV2", "StatelessRandomGammaV3")
def _(g):
    for dtype in g.dtypes("T" if g.op == "RandomGamma" else "dtype"):
        alpha = np.array([[0.25, 1, 1.5], [7, 0.9, 120]], dtype)
        yield case(shape=per_parameter(g.op, 40, alpha), alpha=alpha, **stream(g.op))
    for count in (0, 3):
        yield case(shape=np.int64([count]), alpha=2.0, **({"seed": [1, 2]} if "V2" in g.op else stream(g.op)))
    if g.op == "RandomGamma":
        yield continues(g.op, shape=[3], alpha=[0.5, 4.0])
    else:
        yield rejects(shape=[3], alpha=[0.5, 4.0], **stream(g.op))


@record("RandomPoissonV2", "StatelessRandomPoisson")
def _(g):
    name, attr = ("rate", "R") if g.op == "RandomPoissonV2" else ("lam", "Rtype")
    for rates, dtype in [*product(g.dtypes(attr), [np.float32]), *product([np.float64], g.dtypes("dtype"))]:
        rate = np.array([0, 0.5, 3, 9.5, 10, 47, 900]).astype(rates)
        yield case(shape=per_parameter(g.op, 30, rate), **{name: rate}, dtype=dtype, **stream(g.op))
    yield case(shape=np.int64([3]), **{name: 2.0}, dtype=tf.int32, **(SEEDS if attr == "R" else {"seed": [1, 2]}))
    if attr == "R":
        yield continues(g.op, shape=[3], rate=[0.5, 40.0])


@record("RandomPoisson")
def _(g):
    for dtype, index_type in zip(g.dtypes("dtype"), cycle([np.int32, np.int64])):
        yield case(shape=np.array([20], index_type), rate=np.array([0.5, 40], dtype), **SEEDS)


@record("StatelessRandomBinomial")
@record("StatefulRandomBinomial", untestable={"int64": "as the type of the shape, it aborts TensorFlow"})
def _(g):
    counts, probs, draws = np.array([0, 5, 40, 200, 9]), np.array([0.5, 0.25, 0.875, 0.5, 1]), 4000

    def same_distribution(got, want):
        for ours, theirs in zip(got, want, strict=True):
            assert ours.shape == theirs.shape
            if ours.ndim == 1:  # a generator's state
                np.testing.assert_array_equal(ours, theirs)
                continue
            ours, variance = ours.astype(float), counts * probs * (1 - probs)
            assert (np.abs(ours.mean(axis=0) - counts * probs) <= 5 * np.sqrt(variance / draws)).all()
            np.testing.assert_allclose(ours.var(axis=0), theirs.astype(float).var(axis=0), rtol=0.2)

    def in_graph(dtype, **operands):
        return from_generator(g.op, algorithm=1, dtype=dtype, **{k: tf.constant(v) for k, v in operands.items()})

    pairs = [*product(g.dtypes(), [np.int32]), *product([np.float32], g.dtypes("dtype"))]
    for (operands, dtype), index_type in zip(pairs, cycle([np.int32, np.int64])):
        arguments = {"counts": counts.astype(operands), "probs": probs.astype(operands), "dtype": dtype}
        arguments["shape"] = np.array([draws, 5], index_type if "Stateless" in g.op else np.int32)
        if g.op == "StatelessRandomBinomial":
            yield case(seed=np.array([1, 2], index_type), **arguments).compared_by(same_distribution)
        else:
            yield scenario(partial(in_graph, **arguments)).compared_by(same_distribution)


@record("ParameterizedTruncatedNormal", "StatelessParameterizedTruncatedNormal")
def _(g):
    stateless, draws = "Stateless" in g.op, 6000
    names = "means", "stddevs" if stateless else "stdevs", "minvals", "maxvals"
    rows = [(0, 1, -2, 2), (1, 2, 0.5, 2), (0, 1, 4, np.inf), (3, 0.5, -np.inf, 2), (0, 1, 3, 3.25), (0, 1, 0.25, 3)]

    def same_distribution(got, want):
        assert got[0].shape == want[0].shape
        for ours, theirs in zip(*((x[0].T if stateless else x[0]).astype(float) for x in (got, want))):
            shares = [np.searchsorted(np.sort(x), theirs) / draws for x in (ours, theirs)]
            assert np.abs(shares[0] - shares[1]).max() < 0.04  # a Kolmogorov-Smirnov test, at a level of 1e-4

    def arguments(rows, dtype, index_type=np.int32):
        shape = np.array([draws, len(rows)] if stateless else [len(rows), draws], index_type)
        seeds = {"seed": np.array([1, 2], index_type)} if stateless else {"seed": 1, "seed2": 2}
        return {"shape": shape, **dict(zip(names, np.array(rows, dtype).T)), **seeds}

    for dtype, index_type in zip(g.dtypes("dtype"), cycle([np.int32, np.int64])):
        yield case(**arguments(rows if dtype.itemsize > 2 else rows[:1], dtype, index_type)).compared_by(
            same_distribution
        )
    yield rejects(**arguments([(0, 1, 2, 1)], np.float32))


gradient_departs(
    "StatelessParameterizedTruncatedNormal",
    why="TensorFlow's gradients for the mean and the deviation leave out how these move the bounds' quantiles",
)

test_op = suite(__name__)
