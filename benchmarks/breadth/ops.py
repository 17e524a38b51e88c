"""The jobs that call one op."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.breadth.jobs import Job, Untimed, excerpt, median_seconds
from tensorlet.core.signatures import signature

EAGER_CALLS = {"small": 1000, "large": 30, "long": 30, "tenfold": 3}
EAGER_SECONDS = 0.3
WARMING_CALLS = 200


class Growth(NamedTuple):
    """What grows by one factor: pairs of an input's number with an axis, or with the place of a size in it."""

    axes: tuple[tuple[int, int], ...]
    sizes: tuple[tuple[int, int], ...] = ()


class Variable(NamedTuple):
    value: np.ndarray


class Table(NamedTuple):
    keys: np.ndarray
    values: np.ndarray


@dataclass
class Sample:
    """An op's inputs, flat, each with the name of its argument. `lists` names the arguments that take several."""

    op: str
    names: list[str]
    inputs: list[Any]
    dtypes: list[str | None]
    attrs: dict[str, Any]
    lists: tuple[str, ...] = ()
    is_unique: bool = True
    """Whether the op's definition settles the results' values."""
    growths: dict[Growth, int] = field(default_factory=dict)

    def grown(self) -> list[Any]:
        inputs = list(self.inputs)
        for growth, factor in self.growths.items():
            for number, axis in growth.axes:
                inputs[number] = self._repeated(inputs, number, axis, factor)
            for number, place in growth.sizes:
                inputs[number] = inputs[number].copy()
                inputs[number].reshape(-1)[place] *= factor
        changed = {number for growth in self.growths for number, _ in growth.axes}
        return [_varied(x) if number in changed else x for number, x in enumerate(inputs)]

    def _repeated(self, inputs: list[Any], number: int, axis: int, factor: int) -> np.ndarray:
        """Copies, one after another. Row numbers and offsets go on from where the last copy ended."""
        x, name = inputs[number], self.names[number]
        if axis or x.dtype.kind != "i":
            return np.tile(x, [factor if each == axis else 1 for each in range(x.ndim)])
        if name.endswith("splits"):
            return np.concatenate([x[:1], np.tile(np.diff(x), factor).cumsum(dtype=x.dtype)])
        step = np.zeros(x.shape[1:], x.dtype)
        shapes = [y for y, other in zip(inputs[number:], self.names[number:]) if "shape" in other and y.size]
        if name.endswith("segment_ids"):
            step += x.max() + 1
        elif "indices" in name and x.ndim == 2 and shapes:
            step[0] = shapes[0].flat[0]
        return np.concatenate(x + np.multiply.outer(np.arange(factor, dtype=x.dtype), step)[:, None])


@cache
def _noise() -> np.ndarray:
    return np.random.default_rng(0).uniform(0.99, 1, 1_000_003).astype(np.float32)


def _varied(x: np.ndarray) -> np.ndarray:
    """No two copies of a float stay equal, which would favour sorting."""
    return x * np.resize(_noise(), x.shape) if x.dtype.char in "fdFD" else x


def _as_input(tf: Any, value: Any, dtype: str | None, kept: list[Any]) -> Any:
    if isinstance(value, Variable):
        kept.append(tf.Variable(value.value))
        return kept[-1].handle
    if isinstance(value, Table):
        kept.append(tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(*value), -1))
        return kept[-1].resource_handle
    return tf.constant(value, dtype and tf.as_dtype(dtype))


def _is_setting(value: Any) -> bool:
    """Whether a graph would hold it as a constant: a resource, an axis, a size or a pattern."""
    return not isinstance(value, np.ndarray) or value.size <= {"i": 8, "O": 1}.get(value.dtype.kind, 0)


@dataclass
class OpJob(Job):
    sample: Sample | Callable[[str, str], Sample]

    def run(self, tf: Any, measure: Callable[..., Any] = median_seconds) -> tuple[Any, list[Any]]:
        sample = self.sample(self.name, self.size) if callable(self.sample) else self.sample
        function, values, kept = getattr(tf.raw_ops, self.name), sample.grown(), []
        tf.random.set_seed(None)  # so that a seeded op starts its stream
        tensors = [_as_input(tf, value, dtype, kept) for value, dtype in zip(values, sample.dtypes)]
        keywords = {arg.name: arg.keyword or arg.name for arg in signature(self.name).inputs}
        attrs = {"axis" if name == "squeeze_dims" else name: value for name, value in sample.attrs.items()}

        def arguments(inputs: list[Any]) -> dict[str, Any]:
            found = {name: [x for x, other in zip(inputs, sample.names) if other == name] for name in sample.names}
            return attrs | {
                keywords[name]: group if name in sample.lists else group[0] for name, group in found.items()
            }

        def outputs(results: Any) -> list[Any]:
            return [x for x in tf.nest.flatten(results) if isinstance(x, tf.Tensor)]

        if self.way != "function":
            call = partial(function, **arguments(tensors))
            seconds, results = _from_first_call(call, EAGER_CALLS[self.size])
            seconds = measure(call) if self.way == "repeated" else seconds
        else:
            fed = [number for number, value in enumerate(values) if not _is_setting(value)]
            fed = fed or [number for number, value in enumerate(values) if isinstance(value, np.ndarray)][:1]

            @tf.function(autograph=False)
            def traced(*given: Any) -> list[Any]:
                inputs = [
                    tf.constant(v, x.dtype) if isinstance(v, np.ndarray) and v.size < 9 else x
                    for v, x in zip(values, tensors)
                ]
                for number, x in zip(fed, given):
                    inputs[number] = x
                return outputs(function(**arguments(inputs)))

            given = [tensors[number] for number in fed]
            results = traced(*given)
            for _ in range(WARMING_CALLS if self.size == "small" else 0):
                traced(*given)
            texts = [number for number, x in enumerate(results) if x.dtype == tf.string]
            seconds = measure(lambda: _read(traced(*given), texts))
        return seconds, [excerpt(x, sample.is_unique) for x in outputs(results)]


def _read(results: list[Any], texts: list[int]) -> None:
    """Strings that leave a graph are there to be read. Only then does TensorFlow make Python's objects for them."""
    for number in texts:
        results[number].numpy()


def _from_first_call(call: Callable[[], Any], calls: int) -> tuple[float, Any]:
    start, done = time.perf_counter(), 1
    results = call()
    while done < calls and time.perf_counter() < start + EAGER_SECONDS:
        call()
        done += 1
    return (time.perf_counter() - start) / done, results


@dataclass
class ScenarioJob(Job):
    """The steps of a record's scenario. Those that set its state up are timed with the rest."""

    graph: bytes
    steps: list[tuple[list[str], dict[str, Any]]]
    is_unique: bool = True

    def run(self, tf: Any) -> tuple[float, list[Any]]:
        v1 = tf.compat.v1
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(v1.GraphDef.FromString(self.graph), name="")
        with v1.Session(graph=graph, config=v1.ConfigProto(operation_timeout_in_ms=3000)) as session:

            def call() -> list[Any]:
                return [value for step in self.steps for value in session.run(*step) if value is not None]

            answers = [excerpt(value, self.is_unique) for value in call()]
            try:
                for _ in range(4):  # assigning a variable has its plans prepared again, the first times
                    call()
                return median_seconds(call), answers
            except tf.errors.OpError:
                raise Untimed("its scenario cannot be repeated") from None
