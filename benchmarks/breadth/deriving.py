"""Makes jobs of the ops' records: `python -m benchmarks.breadth.deriving FILE`.

The small size is one of the record's cases. For the large one, its axes and the inputs that hold sizes are doubled, in
groups that the op accepts together, until the largest input or result has about as many elements as `_target` says.
"""

import itertools
import pickle
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from benchmarks.breadth import written
from benchmarks.breadth.jobs import Job, Untimed
from benchmarks.breadth.ops import Growth, OpJob, Sample, ScenarioJob
from tensorlet.core import registry
from tensorlet.core.signatures import signature
from tests.ops import harness
from tools import list_ops

_SIZES = re.compile(r"(.*_)?(shapes?|sizes?|dims|depth|end|limit|num|fft_length|nbins)|num_(segments|samples)")
_SETTINGS = re.compile(
    r".*(ax[ie]s|reduction_indices|perm|begin|strides|ksize|paddings|crops)|s[01]|block_shape|counter|wc.|colors"
)
_OUTSIDE = ("io.files", "io.summary_files", "control.callbacks", "control.collectives", "data.readers", "data.csv")
_USES_FILES = re.compile("Print|GenerateVocab|(Des|S)erializeIterator|(Load|Save|Snapshot)Dataset")
_MOST_TRIED = 48


def _module(op: str) -> str:
    kernel = registry.find(op).kernel
    return getattr(kernel, "func", kernel).__module__.removeprefix("tensorlet.ops.")


def _is_factorised(op: str) -> bool:
    return _module(op) in ("linalg.decompositions", "linalg.solvers")


def _target(sample: Sample) -> int:
    if "JSON" in sample.op:
        return 1 << 10
    if sample.op == "StringFormat" or any(x.dtype == object for x in sample.inputs):
        return 1 << 14
    return 1 << (16 if _is_factorised(sample.op) or _module(sample.op).startswith("sparse") else 20)


def _extents(call: harness.Call, sample: Sample) -> np.ndarray | None:
    """The elements in each input and result, if the op takes the grown sample and gives finite numbers."""
    try:
        inputs = sample.grown()
        results = harness.run_kernel(replace(call, inputs=inputs))
        arrays = [np.asarray(x) for x in (*inputs, *results)]
    except Exception:
        return None
    sound = all(np.isfinite(x).all() for x in arrays if x.dtype.kind in "fc")
    return np.array([x.size for x in arrays]) if sound else None


def _places(sample: Sample) -> tuple[dict[Any, int], dict[Any, int]]:
    """The axes that may grow, and the sizes, each with its extent. Windows and factorised matrices keep theirs."""
    axes, sizes = {}, {}
    for number, (name, x) in enumerate(zip(sample.names, sample.inputs)):
        if _SETTINGS.fullmatch(name):
            continue
        first = max(x.ndim - (1 if "Dilation" in sample.op else 2), 0) if name == "filter" else 0
        last = x.ndim - 2 if _is_factorised(sample.op) else min(x.ndim, 1) if "indices" in name else x.ndim
        if _SIZES.fullmatch(name) and x.dtype.kind == "i":
            first = x.size - 2 if name == "filter_sizes" else 0
            sizes |= {(number, place): int(n) for place, n in enumerate(x.flat) if n > 1 and place >= first}
        else:
            axes |= {(number, axis): x.shape[axis] for axis in range(first, last) if x.shape[axis] > 1}
    return axes, sizes


def _groups(seed: Any, axes: dict[Any, int], sizes: dict[Any, int]) -> Iterator[Growth]:
    """The seed with all others of its extent, or else the fewest. A leading axis is then tried with other such."""
    every = [("axis", place) for place in axes] + [("size", place) for place in sizes]
    extents = dict(zip(every, [*axes.values(), *sizes.values()]))
    equal = [other for other in every if other != seed and extents[other] == extents[seed]]
    leading = [other for other in every if other != seed and other[1][1] == 0 == seed[1][1]]
    for pool, counts in ((equal, [len(equal), *range(len(equal))]), (leading, range(len(leading), 0, -1))):
        subsets = itertools.chain.from_iterable(itertools.combinations(pool, count) for count in counts)
        for others in itertools.islice(subsets, _MOST_TRIED):
            yield Growth(*(tuple(p for k, p in (seed, *others) if k == kind) for kind in ("axis", "size")))


def _large(call: harness.Call, sample: Sample) -> Sample | None:
    (axes, sizes), before, effects = _places(sample), _extents(call, sample), {}
    extents = before
    for kind, place in [("axis", place) for place in axes] + [("size", place) for place in sizes]:
        for growth in _groups((kind, place), axes, sizes) if place in (axes if kind == "axis" else sizes) else ():
            after = _extents(call, replace(sample, growths=dict.fromkeys([*effects, growth], 2)))
            if not growth.axes and _extents(call, replace(sample, growths={growth: 32})) is None:
                continue  # a size that an input bounds
            if after is not None and len(after) == len(before) and (after > 1.5 * extents).any():
                effects[growth], extents = after / np.maximum(extents, 1), after
                axes, sizes = ({p: n for p, n in d.items() if p not in used} for d, used in zip((axes, sizes), growth))
                break
    factors = dict.fromkeys(effects, 2)
    for growth in itertools.islice(itertools.cycle(effects), 64):
        if (more := extents * 2 ** np.rint(np.log2(np.maximum(effects[growth], 1)))).max() <= 1.4 * _target(sample):
            factors[growth], extents = 2 * factors[growth], more
    return replace(sample, growths=factors) if effects else None


def _plainness(call: harness.Call, case: Any) -> tuple[Any, ...]:
    """The first cases have the usual types, no degenerate tensor, few options and many elements."""
    types = [dtype.name for dtype in call.dtypes]
    types += [tf.as_dtype(v).name for k, v in case.arguments.items() if k in ("dtype", "Tout")]
    unusual = [name not in ("float32", "int32", "int64", "string", "bool", "quint8") for name in types]
    degenerate = any(x.size == 0 or (x.ndim > 1 and 1 in x.shape) for x in call.inputs[:2])
    degenerate = degenerate or any(x.size == 1 for x in call.inputs[:1])
    kind = "fO".find(call.inputs[0].dtype.kind) % 3 if call.inputs else 0
    return (
        any(unusual),
        "complex64" not in types and any(unusual),
        degenerate,
        kind,
        len(case.arguments),
        -sum(x.size for x in call.inputs if x.size < 2000),
    )


def _redrawn(sample: Sample) -> Iterator[Sample]:
    """The sample, unless it has extreme floats, and then with floats in ranges that most functions take."""
    floats = [x for x in sample.inputs if x.dtype.kind == "f"]
    if all((np.abs(x) < 1e4).all() for x in floats):
        yield sample
    for low, high in ((0.05, 0.95), (1.1, 8)) if floats else ():
        draw = partial(np.random.default_rng(0).uniform, low, high)
        inputs = [draw(x.shape).astype(x.dtype) if x.dtype.kind == "f" and x.ndim else x for x in sample.inputs]
        yield replace(sample, inputs=inputs)


def _samples(op: str, cases: list[Any]) -> dict[str, Sample]:
    facts, found = signature(op), []
    lists = tuple(arg.name for arg in facts.inputs if arg.number_attr or arg.type_list_attr)
    for case in cases:
        call, _ = harness.as_call(op, case)
        counts = dict(zip((arg.name for arg in facts.inputs), facts.input_counts(call.attrs)))
        names = [name for name, count in counts.items() for _ in range(1 if count is None else count)]
        attrs = {name: value for name, value in case.arguments.items() if name not in counts}
        attrs = tf.nest.map_structure(lambda value: value.name if isinstance(value, tf.DType) else value, attrs)
        attrs |= {name: [] for name, count in counts.items() if count == 0}
        types, is_unique = [dtype.name for dtype in call.dtypes], not case.compare and op not in written.UNSETTLED
        found.append((_plainness(call, case), call, Sample(op, names, call.inputs, types, attrs, lists, is_unique)))
    sound = (
        (call, sample)
        for _, call, given in sorted(found, key=lambda each: each[0])
        for sample in _redrawn(given)
        if (extents := _extents(call, sample)) is not None
        and (not extents.size or extents[-1] or extents[len(sample.inputs) :].any())
    )
    chosen = list(itertools.islice(sound, 6))
    if not chosen:
        raise Untimed("no case of its record has finite inputs and results")
    call, large = next(((call, x) for call, sample in chosen if (x := _large(call, sample))), (None, None))
    if large is None:
        return {"small": chosen[0][1]}
    # Where several axes of one tensor grow together, each grows by a root of ten.
    once = {growth: _extents(call, replace(large, growths={growth: 2})) for growth in large.growths}
    plain = np.maximum(_extents(call, replace(large, growths={})), 1)
    powers = {growth: max(round(np.log2((x / plain).max())), 1) for growth, x in once.items() if x is not None}
    first = min(large.growths, key=lambda growth: powers.get(growth, 9))
    factor = round(10 ** (1 / powers.get(first, 1)) * large.growths[first])
    tenfold = replace(large, growths=large.growths | {first: factor})
    return {"small": replace(large, growths={}), "large": large, "tenfold": tenfold}


def _scenario(op: str, case: Any) -> Job:
    with tf.Graph().as_default() as graph:
        steps = [step if isinstance(step, tuple) else (step, {}) for step in case.build()]
    steps = steps[:-1] if case.fails else steps
    named = [([x.name for x in tf.nest.flatten(step)], {x.name: v for x, v in feeds.items()}) for step, feeds in steps]
    return ScenarioJob(
        op, "scenario", "session", graph.as_graph_def().SerializeToString(), named, not (case.compare or case.tolerance)
    )


def jobs_of(op: str, record: Any) -> list[Job]:
    if _module(op).startswith(_OUTSIDE) or _USES_FILES.match(op):
        raise Untimed("it reads or writes files, prints, or calls out")
    if op in written.SAMPLES:
        samples: dict[str, Any] = dict.fromkeys(written.SCALES, written.sample)
    else:
        cases = sorted((case for case in record.cases() if not case.check), key=lambda case: case.fails)
        if not cases:
            raise Untimed("the installed TensorFlow cannot run it")
        if not (calls := [case for case in cases if not (case.build or case.fails)]):
            if not cases[0].build:
                raise Untimed("its record has only failures")
            return [_scenario(op, cases[0])]
        if not harness.runs_eagerly(op):
            raise Untimed("it is internal or retired, so `tf.raw_ops` cannot call it")
        samples = _samples(op, calls)
    samples |= {"long": written.sample} if op in written.LONG else {}
    ways = ("eager", "repeated", "function")
    return [OpJob(op, size, way, sample) for size, sample in samples.items() for way in ways]


def main() -> None:
    jobs, untimed = [], {}
    for op, record in sorted(list_ops.records().items()):
        try:
            jobs += jobs_of(op, record)
        except Untimed as reason:
            untimed[op] = str(reason)
    Path(sys.argv[1]).write_bytes(pickle.dumps((jobs, untimed)))


if __name__ == "__main__":
    main()
