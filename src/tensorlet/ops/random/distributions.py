"""Random ops. Each distribution is written once, for the four ways in which an op can find its stream:

- a node's own state, from its `seed` and `seed2` attrs (RandomUniform);
- a seed input (StatelessRandomUniform);
- key, counter and algorithm inputs (StatelessRandomUniformV2);
- a generator's state variable (StatefulUniform).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tensorlet.base import errors, limits
from tensorlet.core import dtypes
from tensorlet.core.arrays import INT64, Array, Arrays, broadcast_shapes, invalid
from tensorlet.core.context import Context
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dtypes import DType
from tensorlet.core.gradients import Applied, Gradients, gradient, not_differentiable
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.raw import ops
from tensorlet.core.registry import host_op, op
from tensorlet.core.resources import Variable
from tensorlet.core.tensors import Tensor
from tensorlet.ops.array.shaping import counted, sizes_of
from tensorlet.ops.calculus import converted, unbroadcast
from tensorlet.ops.checks import require_scalar, scalar_item
from tensorlet.ops.random import philox, samplers
from tensorlet.ops.random.philox import BLOCKS_PER_OUTPUT, UINT64, Stream, StreamPlace, reserve
from tensorlet.ops.rules import dims, fixed, from_value, like_input, scalar
from tensorlet.ops.state.variables import of_type

PHILOX, THREEFRY, AUTO_SELECT = 1, 2, 3
"""The algorithm numbers. TensorFlow has ThreeFry only under XLA."""

_OTHER_NUMBERS = "The distribution is TensorFlow's, but not the numbers drawn for a seed."
DRAWN_DIFFERENTLY = (
    "Multinomial", "ParameterizedTruncatedNormal", "StatefulRandomBinomial", "StatelessMultinomial",
    "StatelessParameterizedTruncatedNormal", "StatelessRandomBinomial",
)  # fmt: skip
"""The ops whose numbers for a seed may differ from TensorFlow's, as each one's `lacks` says."""

Distribution = Callable[..., Array]
"""Takes `xp`, a stream, a shape, a NumPy type and the op's remaining inputs."""


def _check_algorithm(xp: Arrays, algorithm: Array) -> None:
    require_scalar(algorithm, "algorithm")

    def error() -> Exception:
        kind = errors.UnimplementedError if algorithm == THREEFRY else errors.InvalidArgumentError
        return kind(None, None, f"Unsupported algorithm id: {algorithm}; only Philox ({PHILOX}) is implemented")

    xp.check((algorithm == PHILOX) | (algorithm == AUTO_SELECT), error)


def _keyed_stream(xp: Arrays, key: Array, counter: Array, algorithm: Array) -> Stream:
    if key.shape != (1,) or counter.ndim != 1 or counter.shape[0] < 2:
        raise invalid(f"key and counter must have shapes [1] and [2], got {list(key.shape)} and {list(counter.shape)}")
    _check_algorithm(xp, algorithm)
    return Stream(key, counter[:1], counter[1:2])


def _advance(xp: Arrays, variable: Variable, algorithm: Array, outputs: Array) -> Stream:
    """Returns the stream in a generator's state, and moves the state past a uint64 scalar's worth of `outputs`."""
    _check_algorithm(xp, algorithm)

    def advance() -> Stream:
        state = xp.bitcast(xp.read(variable), UINT64)
        if state.ndim != 1 or state.shape[0] < 3:
            raise invalid(f"a generator's state must be a vector of at least 3 elements, got shape {list(state.shape)}")
        stream = Stream(state[2:3], state[:1], state[1:2])
        moved = stream.skip(xp, outputs[None] * BLOCKS_PER_OUTPUT)
        xp.write(variable, xp.bitcast(xp.concat([moved.low, moved.high, state[2:]], 0), INT64))
        return stream

    return xp.exclusively([of_type(variable, dtypes.int64)], advance)


@op("RngReadAndSkip", shape=fixed([3]))
def rng_read_and_skip(xp: Arrays, variable: Variable, algorithm: Array, delta: Array) -> Array:
    require_scalar(delta, "delta")
    stream = _advance(xp, variable, algorithm, xp.bitcast(delta, UINT64))
    return xp.bitcast(xp.concat([stream.low, stream.high, stream.key], 0), INT64)


@op("RngSkip", shape=scalar)
def rng_skip(xp: Arrays, variable: Variable, algorithm: Array, delta: Array) -> None:
    rng_read_and_skip(xp, variable, algorithm, delta)


@op("StatelessRandomGetAlg", shape=scalar)
def get_algorithm(xp: Arrays) -> int:
    return PHILOX


@op("StatelessRandomGetKeyCounter", shape=fixed([1], [2]))
def get_key_counter(xp: Arrays, seed: Array) -> tuple[Array, Array]:
    stream = Stream.from_seed(xp, seed)
    return stream.key, xp.concat([stream.low, stream.high], 0)


@op("StatelessRandomGetKeyCounterAlg", shape=fixed([1], [2], []))
def get_key_counter_algorithm(xp: Arrays, seed: Array) -> tuple[Array, Array, int]:
    return *get_key_counter(xp, seed), PHILOX


@host_op("NonDeterministicInts", shape=from_value(0))
def non_deterministic_ints(context: Context, shape: np.ndarray, *, dtype: DType) -> np.ndarray:
    return _fill(philox.bits, NUMPY, StreamPlace(0, 0).reserve(0), sizes_of(NUMPY, shape), dtype.storage)


# The four kernels. `first` is `xp`, or a context where the distribution only runs on NumPy.


def _arrays(first: Arrays | Context) -> Arrays:
    return first if isinstance(first, Arrays) else NUMPY


def _from_node(
    sample: Distribution, context: Context, shape: np.ndarray, *rest: np.ndarray, seed: int, seed2: int,
    dtype: DType | None = None,
) -> np.ndarray:  # fmt: skip
    sizes = sizes_of(NUMPY, shape)
    stream = reserve(context, seed, seed2, math.prod(sizes) * BLOCKS_PER_OUTPUT)
    return sample(NUMPY, stream, sizes, rest[0].dtype if dtype is None else dtype.storage, *rest)


def _from_seed(sample: Distribution, first: Any, shape: Array, seed: Array, *rest: Array, dtype: DType) -> Array:
    xp = _arrays(first)
    return sample(xp, Stream.from_seed(xp, seed), sizes_of(xp, shape), dtype.storage, *rest)


def _from_key(sample: Distribution, first: Any, shape: Array, *rest: Array, dtype: DType) -> Array:
    xp = _arrays(first)
    return sample(xp, _keyed_stream(xp, *rest[:3]), sizes_of(xp, shape), dtype.storage, *rest[3:])


def _from_generator(
    sample: Distribution, first: Any, variable: Variable, algorithm: Array, shape: Array, *rest: Array, dtype: DType
) -> Array:
    xp = _arrays(first)
    sizes = sizes_of(xp, shape)
    stream = _advance(xp, variable, algorithm, xp.cast(xp.scalar(math.prod(sizes), INT64), UINT64))
    return sample(xp, stream, sizes, dtype.storage, *rest)


def _register(
    sample: Distribution, node: str = "", seed: str = "", key: str = "", generator: str = "", host: bool = False,
    **options: Any,
) -> None:  # fmt: skip
    """Registers a distribution under the name that it has for each kind of stream."""
    for name, kernel in ((node, _from_node), (seed, _from_seed), (key, _from_key), (generator, _from_generator)):
        if name:
            declare = host_op if host or name == node else op
            declare(name, shape=from_value(2 if name == generator else 0), **options)(partial(kernel, sample))


def _fill(convert: Callable[..., Array], xp: Arrays, stream: Stream, shape: Sequence[Any], dtype: np.dtype) -> Array:
    return xp.reshape(stream.draw(xp, convert, math.prod(shape), dtype), shape)


def _integers(xp: Arrays, stream: Stream, shape: Sequence[Any], dtype: np.dtype, low: Array, high: Array) -> Array:
    require_scalar(low, "minval")
    require_scalar(high, "maxval")
    if math.prod(shape) != 0:
        xp.check(low < high, lambda: invalid(f"Need minval < maxval, got {low} >= {high}"))
    unsigned = np.dtype(f"u{dtype.itemsize}")
    start, stop = xp.bitcast(low, unsigned), xp.bitcast(high, unsigned)
    return xp.bitcast(start + _fill(philox.bits, xp, stream, shape, unsigned) % (stop - start), dtype)


def _truncated(xp: Arrays, stream: Stream, shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
    return samplers.truncated_normal(stream, math.prod(shape), dtype).reshape(shape)


def _per_parameter(sample: Callable[[np.ndarray], np.ndarray], shape: Sequence[int], values: np.ndarray) -> np.ndarray:
    """Fills a shape that ends in that of `values`. All the samples for one value are neighbours in the stream."""
    outer = len(shape) - values.ndim
    if outer < 0 or tuple(shape[outer:]) != values.shape:
        raise invalid(f"shape {list(shape)} must end with the shape of the parameters, {list(values.shape)}")
    count = math.prod(shape[:outer])
    limits.check_shape(shape)
    return sample(np.repeat(values.reshape(-1), count)).reshape(values.size, count).T.reshape(shape)


def _gamma(xp: Arrays, stream: Stream, shape: Sequence[int], dtype: np.dtype, alpha: np.ndarray) -> np.ndarray:
    return _per_parameter(partial(samplers.gamma, stream), shape, alpha)


def _poisson(xp: Arrays, stream: Stream, shape: Sequence[int], dtype: np.dtype, rate: np.ndarray) -> np.ndarray:
    return _per_parameter(partial(samplers.poisson, stream, highest=float(dtypes.as_dtype(dtype).max)), shape, rate)


def _broadcasting(
    sample: Callable[..., np.ndarray], xp: Arrays, stream: Stream, shape: Sequence[int], dtype: np.dtype,
    *operands: np.ndarray,
) -> np.ndarray:  # fmt: skip
    batch = broadcast_shapes(*(x.shape for x in operands))
    if tuple(shape[len(shape) - len(batch) :]) != batch:
        raise invalid(f"shape {list(shape)} must end with the shape of the parameters, {list(batch)}")
    limits.check_shape(shape)
    return sample(stream, *(np.broadcast_to(x, shape) for x in operands))


def _normal_by_rows(xp: Arrays, stream: Stream, shape: Sequence[int], dtype: np.dtype, *operands: np.ndarray) -> Array:
    """Each parameter is one value, or one for each row."""
    if not shape or any(x.ndim > 1 or x.size not in (1, shape[0]) for x in operands):
        raise invalid(f"parameters of shapes {[list(x.shape) for x in operands]} do not fit shape {list(shape)}")
    limits.check_shape(shape)
    return samplers.normal_between(stream, *(np.broadcast_to(x, shape[::-1]).T for x in operands))


_binomial = partial(_broadcasting, samplers.binomial)


_register(
    partial(_fill, philox.uniform),
    "RandomUniform", "StatelessRandomUniform", "StatelessRandomUniformV2", "StatefulUniform",
)  # fmt: skip
_register(
    partial(_fill, philox.normal),
    "RandomStandardNormal", "StatelessRandomNormal", "StatelessRandomNormalV2", "StatefulStandardNormalV2",
)  # fmt: skip
_register(
    partial(_fill, philox.bits),
    "", "StatelessRandomUniformFullInt", "StatelessRandomUniformFullIntV2", "StatefulUniformFullInt",
)  # fmt: skip
_register(
    _integers, "RandomUniformInt", "StatelessRandomUniformInt", "StatelessRandomUniformIntV2", "StatefulUniformInt"
)
_register(
    _truncated,
    "TruncatedNormal", "StatelessTruncatedNormal", "StatelessTruncatedNormalV2", "StatefulTruncatedNormal", host=True,
)  # fmt: skip
_register(_gamma, seed="StatelessRandomGammaV2", key="StatelessRandomGammaV3", host=True)
_register(_poisson, seed="StatelessRandomPoisson", host=True)
_register(_binomial, seed="StatelessRandomBinomial", host=True, lacks=_OTHER_NUMBERS)
_register(_normal_by_rows, "ParameterizedTruncatedNormal", lacks=_OTHER_NUMBERS)
_register(
    partial(_broadcasting, samplers.normal_between),
    seed="StatelessParameterizedTruncatedNormal", host=True, lacks=_OTHER_NUMBERS,
)  # fmt: skip


@host_op("StatefulRandomBinomial", shape=from_value(2), lacks=_OTHER_NUMBERS)
def generator_binomial(
    context: Context, variable: Variable, algorithm: Array, shape: Array, *operands: np.ndarray, dtype: DType
) -> np.ndarray:
    """Moves the generator as far as TensorFlow does, so that what other ops draw from it next is the same."""
    sizes, batches = sizes_of(NUMPY, shape), math.prod(broadcast_shapes(*(x.shape for x in operands)))
    stream = _advance(NUMPY, variable, algorithm, np.asarray(50 * (math.prod(sizes) + 3 * batches), UINT64))
    return _binomial(NUMPY, stream, sizes, dtype.storage, *operands)


@host_op("RandomGamma", "RandomPoisson", "RandomPoissonV2", shape=lambda c: c.as_shape(0) + c.shapes[1])
def random_per_parameter(
    context: Context, shape: np.ndarray, values: np.ndarray, *, op_name: str, seed: int, seed2: int,
    dtype: DType | None = None,
) -> np.ndarray:  # fmt: skip
    whole = np.array([*sizes_of(NUMPY, shape), *values.shape], INT64)
    sample = _gamma if op_name == "RandomGamma" else _poisson
    return _from_node(sample, context, whole, values, seed=seed, seed2=seed2, dtype=dtype)


@host_op("RandomShuffle", shape=like_input)
def random_shuffle(context: Context, x: np.ndarray, *, seed: int, seed2: int) -> np.ndarray:
    if x.size <= 1 or len(x) <= 1:
        return x
    return samplers.shuffled(reserve(context, seed, seed2, (len(x) + 2) // 4), x)


@host_op("StatelessShuffle", shape=like_input)
def stateless_shuffle(context: Context, x: np.ndarray, key: Array, counter: Array, algorithm: Array) -> np.ndarray:
    stream = _keyed_stream(NUMPY, key, counter, algorithm)
    return x if x.size <= 1 else samplers.shuffled(stream, x)


@host_op(
    "Multinomial",
    "StatelessMultinomial",
    shape=lambda c: dims(c.shapes[0], 2)[:1] + counted(c, 1),
    lacks="The numbers are those that TensorFlow draws on one thread; on several, its own depend on how many.",
)
def multinomial(
    context: Context, logits: np.ndarray, num_samples: np.ndarray, seeds: Array = None, *, seed: int = 0, seed2: int = 0
) -> np.ndarray:
    count = scalar_item(num_samples, "num_samples")
    if logits.ndim != 2 or logits.shape[1] == 0 or count < 0:
        raise invalid(f"cannot draw {count} samples from logits of shape {list(logits.shape)}")
    if seeds is None:
        stream = reserve(context, seed, seed2, len(logits) * -(-count // 4) * 8 * BLOCKS_PER_OUTPUT)
    else:
        stream = Stream.from_seed(NUMPY, seeds)
    return samplers.categorical(stream, logits, count)


not_differentiable(
    "Multinomial", "ParameterizedTruncatedNormal", "RandomShuffle", "RandomStandardNormal", "RandomUniform",
    "StatelessMultinomial", "StatelessRandomBinomial", "StatelessRandomNormal", "StatelessRandomNormalV2",
    "StatelessRandomPoisson", "StatelessRandomUniform", "StatelessRandomUniformFullInt",
    "StatelessRandomUniformFullIntV2", "StatelessRandomUniformInt", "StatelessRandomUniformIntV2",
    "StatelessRandomUniformV2", "StatelessTruncatedNormal", "StatelessTruncatedNormalV2", "TruncatedNormal",
)  # fmt: skip


@gradient("RandomGamma", "StatelessRandomGammaV2", "StatelessRandomGammaV3")
def _gamma_gradient(op: Applied, g: Tensor) -> Gradients:
    """A sample moves with `alpha` so as to keep its quantile."""
    alpha = op.inputs[-1]
    wide = alpha.dtype if alpha.dtype.size > 2 else dtypes.float32
    slope = ops.RandomGammaGrad(converted(alpha, wide), converted(op.outputs[0], wide))
    return [*[None] * (len(op.inputs) - 1), unbroadcast(g * converted(slope, g.dtype), alpha)]


@gradient("StatelessParameterizedTruncatedNormal")
def _truncated_normal_gradient(op: Applied, g: Tensor) -> Gradients:
    """A sample moves with the parameters so as to keep its quantile."""
    mean, deviation, *rest = (converted(x, dtypes.float64) for x in (*op.inputs[2:], op.outputs[0]))
    low, high, sample = (ops.ClipByValue((x - mean) / deviation, -1e6, 1e6) for x in rest)
    side = ops.SelectV2(sample > 0, as_tensor(math.sqrt(0.5), dtypes.float64), -math.sqrt(0.5))  # the accurate tail
    start, end, reached = (ops.Erfc(x * side) for x in (low, high, sample))
    quantile = ops.ClipByValue(ops.DivNoNan(reached - start, end - start), 0, 1)
    for_low = ops.Exp((sample * sample - low * low) / 2 + ops.Log1p(-quantile))
    for_high = ops.Exp((sample * sample - high * high) / 2 + ops.Log(quantile))
    slopes = 1 - for_low - for_high, sample - for_low * low - for_high * high, for_low, for_high
    return None, None, *(unbroadcast(g * converted(slope, g.dtype), x) for slope, x in zip(slopes, op.inputs[2:]))
