"""Gives one case to Tensorlet, on NumPy and compiled, and judges what happens."""

import re
import shutil
import time
import traceback
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import numpy as np

import tensorlet as tf
from tensorlet.base import errors, settings
from tensorlet.compiler.running.program import Executable
from tensorlet.filesystem.access import allowing
from tensorlet.formats.records import read_records
from tensorlet.runtime.plan.procedures import Procedure
from tensorlet.runtime.plan.regions import CompilerWarning

LIMITS = {"tensor_bytes": 1 << 23, "graph_nodes": 100_000}
COMPILING, MARGIN = 3.0, 1.0
"""Seconds: what a compiled call has besides, and how long after its timeout a call may end."""
ARGUMENT_CHECKS = ("objects/sessions/session.py", "saving/signature.py", "saving/saved_model.py", "core/values.py")
"""Where Python's own error classes are raised on purpose, for names, tags and values that do not fit."""
CUT_SHORT = errors.DeadlineExceededError | errors.ResourceExhaustedError
UNREPEATABLE = (b"Random", b"TruncatedNormal", b"Timestamp", b"Multinomial", b"Sample", b"Fractional")


@dataclass
class Verdict:
    executed: bool = False
    """The model was loaded, its request was planned, and the plan began to run."""
    native: bool = False
    """Generated code ran."""
    outcome: str = "results"
    comparison: str = ""
    errors: list[str] = field(default_factory=list)
    """What ended the run on NumPy, and the compiled one."""
    seconds: float = 0.0
    """The processor time of the slowest load or call."""
    faults: list[str] = field(default_factory=list)


def _place(error):
    while error.__cause__ not in (None, error) and error.__cause__.__traceback__ is not None:
        error = error.__cause__
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "tensorlet" in frame.filename]
    return " < ".join(f"{Path(frame.filename).name}:{frame.name}" for frame in frames[:-4:-1])


def is_documented(error):
    if isinstance(error, errors.OpError):
        return not isinstance(error, errors.InternalError | errors.UnknownError)
    last = traceback.extract_tb(error.__traceback__)[-1]
    checked = Path(last.filename).as_posix().endswith(ARGUMENT_CHECKS) and last.line.startswith("raise ")
    return checked and isinstance(error, ValueError | TypeError | KeyError | RuntimeError)


def _arrays(results):
    parts = [x.numpy() if isinstance(x, tf.Tensor) else x for x in tf.nest.flatten(results, expand_composites=True)]
    return [np.asarray(x, object if isinstance(x, bytes) else None) for x in parts if x is not None]


def _open(model, folder):
    """Loads the model, and returns the function that makes a call."""
    if model.kind in ("graph", "add_on"):
        return tf.load(folder / next(iter(model.files))).run
    if model.kind == "records":
        return lambda compression, _: [*read_records(str(folder / "data"), compression)]
    if model.kind == "dataset":
        return lambda *_: [np.int64(sum(1 for _ in tf.data.Dataset.load(folder)))]
    if model.kind == "checkpoint":
        reader = tf.train.load_checkpoint(folder / "data")
        return lambda *_: [reader.get_tensor(name) for name in reader.get_variable_to_shape_map()]
    loaded = tf.saved_model.load(folder, model.tags)

    def call(name, inputs):
        if name is not None:
            return loaded.signatures[name](**inputs)
        return [repr(loaded.signatures[key]) for key in loaded.signatures], _visit(loaded, 3), len(loaded.variables)

    return call


def _visit(restored, depth):
    """Looks at a model's objects, which are only decoded then."""
    if not depth or not hasattr(type(restored), "_self_edges"):
        return 1
    return sum(_visit(restored._self_child(name), depth - 1) for name in list(restored._self_edges())[:12])


class Trial:
    def __init__(self, case, folder, verbose=False):
        self.case, self.folder, self.verbose, self.verdict = case, folder, verbose, Verdict()

    def _attempt(self, action, seconds):
        """The action's result or error."""
        start = time.process_time()
        try:
            with tf.timeout(seconds):
                outcome = action()
        except Exception as error:
            outcome = error
            self.verdict.errors.append(f"{type(error).__name__}: {str(error)[:400]}")
            if self.verbose:
                traceback.print_exception(error)
            if not is_documented(error):
                self.verdict.faults.append(f"error: {type(error).__name__} at {_place(error)}: {str(error)[:200]}")
        spent = time.process_time() - start
        self.verdict.seconds = max(self.verdict.seconds, spent)
        if spent > seconds + MARGIN:
            place = _place(outcome) if isinstance(outcome, Exception) else self.case.model.name
            self.verdict.faults.append(f"overrun: at {place}: {spent:.1f} s")
        return outcome

    def _run(self, compiled, seconds, change=lambda x: x):
        """Each call's arrays, or its error. Calls stop at the first error."""
        model, settings.compile = self.case.model, compiled
        shutil.rmtree(self.folder, ignore_errors=True)
        for name, data in model.files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(data)
        call = self._attempt(lambda: _open(model, self.folder), seconds)
        if isinstance(call, Exception):
            return [call]
        outcomes = []
        for what, feeds in [*model.calls, *[(None, {})] * (model.kind in ("saved_model", "checkpoint"))]:
            given = {name: change(array) for name, array in feeds.items()}
            with self._noting(Procedure, "op_by_op", "executed"):
                outcomes.append(self._attempt(lambda what=what, given=given: _arrays(call(what, given)), seconds))
            if isinstance(outcomes[-1], Exception):
                break
        return outcomes

    def _noting(self, owner, name, flag):
        original = getattr(owner, name)

        def noted(*arguments):
            setattr(self.verdict, flag, True)
            return original(*arguments)

        return mock.patch.object(owner, name, noted)

    def judge(self):
        verdict, seconds = self.verdict, self.case.seconds
        tf.config.set_limits(**LIMITS | self.case.limits)
        own_files = allowing([str(self.folder)] if self.case.model.kind == "add_on" else [])
        with warnings.catch_warnings(record=True) as warned, self._noting(Executable, "attempt", "native"), own_files:
            warnings.simplefilter("ignore")
            warnings.simplefilter("always", CompilerWarning)
            plain = self._run(False, seconds)
            if isinstance(plain[-1], Exception):
                verdict.outcome = type(plain[-1]).__name__
            if self.case.compiled and verdict.executed:
                endless = isinstance(plain[-1], errors.DeadlineExceededError)
                self._compare(plain, self._run(True, 2 * seconds if endless else seconds + COMPILING))
        verdict.faults += [f"compiler: {str(w.message)[60:260]}" for w in warned if w.category is CompilerWarning]
        return verdict

    def _compare(self, plain, compiled):
        verdict = self.verdict
        if any(word in data for word in UNREPEATABLE for data in self.case.model.files.values()):
            plain, compiled = _without_values(plain), _without_values(compiled)
        difference = _difference(plain, compiled)
        verdict.comparison = "different" if difference else "same"
        if difference and self.verbose:
            print("NumPy:", plain, "compiled:", compiled, sep="\n")
        if difference.startswith("values") and any(
            _difference(plain, self._run(False, COMPILING, _nudger(seed))) for seed in range(3)
        ):
            verdict.comparison = "ill-conditioned"
        elif difference:
            verdict.faults.append(f"difference: {self.case.model.name}: {difference}")


def _nudger(seed):
    """Moves real inputs by a few roundings. A result that this changes cannot be expected of another order of sums."""
    rng = np.random.default_rng(seed)

    def nudge(x):
        if x.dtype.kind in "biuO":
            return x
        step = {1: 0.1, 2: 1e-2}.get(x.dtype.itemsize, 1e-6)
        with np.errstate(all="ignore"):
            return np.asarray(x * (1 + step * rng.uniform(-1, 1, x.shape))).astype(x.dtype)

    return nudge


def _without_values(outcomes):
    return [o if isinstance(o, Exception) else [np.zeros(x.shape, x.dtype) for x in o] for o in outcomes]


def _blame_different_nodes(*outcomes):
    """Where two independent nodes fail, either may be reached first."""
    nodes = [re.match(r"\w+ node '[^']*'", str(x)) if isinstance(x, Exception) else None for x in outcomes]
    return all(nodes) and len({node[0] for node in nodes}) > 1


def _difference(these, those):
    for this, that in zip(these, those):
        if isinstance(this, CUT_SHORT) or isinstance(that, CUT_SHORT):
            break
        if _blame_different_nodes(this, that):
            break
        if type(this) is not type(that):
            return f"outcomes {repr(this)[:100]} and {repr(that)[:100]}"
        for a, b in () if isinstance(this, Exception) else zip(this, that, strict=True):
            if (a.shape, a.dtype) != (b.shape, b.dtype):
                return f"forms {a.dtype}{a.shape} and {b.dtype}{b.shape}"
            if not _close(a, b):
                return f"values of {a.dtype}"
    return ""


def _close(a, b):
    if a.dtype.kind == "O":  # variants and resources have no equality
        return all(x == y for x, y in zip(a.flat, b.flat) if isinstance(x, bytes))
    if a.dtype.kind in "biuSU" or a.dtype.names:
        return np.array_equal(a, b)
    tolerance = 4e-2 if a.dtype.itemsize <= 2 else 1e-4
    with np.errstate(all="ignore"):
        a, b = (x.astype(complex if x.dtype.kind == "c" else float) for x in (a, b))
        scale = np.abs(a[np.isfinite(a)]).max(initial=1)
        return np.allclose(a, b, tolerance, tolerance * scale, equal_nan=True)
