"""Checks the gradient of a record's cases: against TensorFlow's, against finite differences, and traced."""

import itertools
import random
from dataclasses import dataclass
from functools import cached_property
from unittest import mock

import numpy as np
import tensorflow as tf

import tensorlet
from tensorlet.base import settings
from tensorlet.core import gradients
from tensorlet.core.dispatch import dispatch
from tensorlet.core.signatures import signature
from tensorlet.core.tensors import Tensor
from tests.ops.harness import TOLERANCES, as_call, call_tensorflow, plain, runs_eagerly, tensorflow_node
from tests.ops.programs import PROGRAMS
from tests.ops.records import DEPARTURES

FIRST_ORDER_SAMPLE, DEEPER_SAMPLE = 12, 2
DIFFERENCES = {"float64": (1e-6, 1e-5), "complex128": (1e-6, 1e-5), "float32": (2e-3, 2e-2), "complex64": (2e-3, 2e-2)}
"""The step of a finite difference, and how closely it gives the slope."""
VIEWS = {
    "known": lambda shape: shape,
    "an unknown batch": lambda shape: [None, *shape[1:]][: len(shape)],
    "unknown extents": lambda shape: [None] * len(shape),
    "an unknown rank": lambda shape: None,
}
NO_ANSWER = (tf.errors.OpError, LookupError, NotImplementedError, TypeError, ValueError)
"""How TensorFlow fails for a type, a layout or an order that its gradient does not cover."""
REFUSALS = (tensorlet.errors.OpError, LookupError, NotImplementedError, ValueError)


def inexact(x):
    return x.dtype.name in TOLERANCES


def wide(x):
    with np.errstate(invalid="ignore"):
        return np.asarray(x).astype(np.complex128)


def noise(like, seed):
    rng = np.random.default_rng(seed)
    values = rng.uniform(-1, 1, like.shape)
    return np.asarray(values + 1j * rng.uniform(-1, 1, like.shape) if like.dtype.kind == "c" else values).astype(
        like.dtype
    )


@dataclass
class Problem:
    """The gradient of one case's outputs, weighted by seeded cotangents, for each of its inexact inputs."""

    call: object
    case: object
    outputs: list

    @cached_property
    def sources(self):
        return [index for index, x in enumerate(self.call.inputs) if inexact(x)]

    def cotangents(self, ys):
        """Where answers are not unique, as a vector's sign is not, the loss is a weighted sum of their squares."""
        weights = [noise(y, index) for index, y in enumerate(self.outputs) if inexact(y)]
        return [y * w.real.astype(w.dtype) for y, w in zip(ys, weights)] if self.case.compare else weights

    def derive(self, library, apply, inputs, order):
        """With either library's tape. The second order is the gradient of the first, weighted in its turn."""
        sources = [inputs[index] for index in self.sources]
        with library.GradientTape() as tape:
            tape.watch(sources)
            if order == 1:
                ys = [y for y in apply(inputs) if inexact(y)]
                weights = self.cotangents(ys)
            else:
                first = zip(self.sources, self.derive(library, apply, inputs, 1))
                found = {index: library.convert_to_tensor(g) for index, g in first if g is not None}
                ys, weights = [*found.values()], [noise(self.call.inputs[index], 100 + index) for index in found]
        return tape.gradient(ys, sources, [library.convert_to_tensor(w) for w in weights])

    def apply(self, inputs):
        return dispatch(self.call.op, inputs, self.call.attrs)

    def ours(self, order, values=None):
        inputs = [*map(Tensor, values or self.call.inputs, self.call.dtypes)]
        return [outcome(tensorlet, g) for g in self.derive(tensorlet, self.apply, inputs, order)]

    def theirs(self, order):
        """None if TensorFlow has no answer."""
        op, (_, arguments) = self.call.op, as_call(self.call.op, self.case)
        try:
            if runs_eagerly(op):
                inputs = tf.nest.flatten([arguments[arg.name] for arg in signature(op).inputs])
                found = self.derive(tf, lambda _: call_tensorflow(op, arguments), inputs, order)
                return [outcome(tf, g) for g in found]
            if order == 1:
                with tensorflow_node(op, arguments) as (session, node):
                    ys = [y for y in node.outputs if inexact(y)]
                    found = tf.gradients(ys, [node.inputs[index] for index in self.sources], self.cotangents(ys))
                    return [g if g is None else (session.run(g), False) for g in found]
        except NO_ANSWER:
            pass
        return None

    def traced(self, view):
        """Operands such as axes are constants with the first two views. Every other view is a session's graph."""
        number, values = list(VIEWS).index(view), self.call.inputs
        inputs, fed = [*map(Tensor, values, self.call.dtypes)], self.sources if number < 2 else range(len(values))

        def body(*given):
            swapped = dict(zip(fed, given))
            found = self.derive(tensorlet, self.apply, [swapped.get(i, x) for i, x in enumerate(inputs)], 1)
            return {i: tensorlet.convert_to_tensor(g) for i, g in zip(self.sources, found) if g is not None}

        specs = [tensorlet.TensorSpec(VIEWS[view](values[i].shape), inputs[i].dtype) for i in fed]
        with mock.patch.object(settings, "compile", False):
            if number % 2:
                found = tensorlet.function(body, input_signature=specs)(*(inputs[i] for i in fed))
            else:
                with tensorlet.Graph().as_default(), tensorlet.compat.v1.Session() as session:
                    given = [tensorlet.compat.v1.placeholder(spec.dtype, spec.shape) for spec in specs]
                    found = session.run(body(*given), {x: values[i] for x, i in zip(given, fed)})
        return [outcome(tensorlet, found.get(index)) for index in self.sources]

    def loss(self, values, order):
        """The number whose gradient `ours` is."""
        if order == 2:
            pairs = zip(self.sources, self.ours(1, values))
            return sum(np.vdot(wide(noise(g[0], 100 + index)), wide(g[0])).real for index, g in pairs if g)
        ys = [plain(y.numpy()) for y in self.apply([*map(Tensor, values, self.call.dtypes)]) if inexact(y)]
        total = sum(np.vdot(wide(w), wide(y)).real for w, y in zip(self.cotangents(ys), ys))
        return total / 2 if self.case.compare else total

    def slope_agrees(self, index, got, order):
        """Whether finite differences along a random direction give `got`; None at a kink, or in a type too coarse."""
        x = self.call.inputs[index]
        if not all(y.dtype.name in DIFFERENCES for y in (x, *filter(inexact, self.outputs))) or not x.size:
            return None
        step, tolerance = max(DIFFERENCES[y.dtype.name] for y in (x, *filter(inexact, self.outputs)))
        direction = noise(x, 200 + index)
        moved = [np.asarray(x + direction * (step * k), x.dtype) for k in (-1, 0, 1)]
        try:
            with np.errstate(all="ignore"):
                losses = [
                    self.loss([*self.call.inputs[:index], y, *self.call.inputs[index + 1 :]], order) for y in moved
                ]
                before, after = np.diff(losses) / step
        except REFUSALS:
            return None
        allowed = tolerance * max(abs(before), 1)
        if not abs(after - before) < allowed or abs(losses[1]) * np.finfo(x.dtype).eps > allowed * step:
            return None
        return bool(abs((np.vdot(wide(got[0]), wide(direction)).real if got else 0) - (before + after) / 2) < allowed)


def outcome(library, g):
    """None, or the dense value and whether it came as `IndexedSlices`."""
    return None if g is None else (plain(library.convert_to_tensor(g).numpy()), isinstance(g, library.IndexedSlices))


def assert_close(got, want, problem, what, order=1):
    """A gradient is a chain of ops, whose rounding errors are relative to its largest terms.

    Those of the second order cancel, as `y / x` and its slope do near zero, so half of their digits are compared.
    """
    assert (got.dtype, got.shape) == (want.dtype, want.shape), what
    default = max(TOLERANCES[x.dtype.name] for x in (want, *problem.outputs) if inexact(x)) ** (1 / order)
    rtol, atol = (max(default, problem.case.tolerance.get(key, 0)) for key in ("rtol", "atol"))
    got, want = wide(got), wide(want)
    largest = np.abs(want[np.isfinite(want)]).max(initial=1)
    np.testing.assert_allclose(got, want, rtol, atol * largest, err_msg=what)


def assert_agree(got, want, problem, order, what):
    """At the second order, whether zero is spelled None depends on how the first was written."""
    if order == 2 and (got is None) != (want is None):
        assert not np.any((got or want)[0]), what
    elif got is None or want is None:
        assert got is want, f"{what}: got {got}, TensorFlow gives {want}"
    else:
        assert order == 2 or got[1] == want[1], f"{what}: only one of the two is IndexedSlices"
        assert_close(got[0], want[0], problem, what, order)


def _judge(problem, index, got, want, order, what):
    """A difference from TensorFlow goes to finite differences if the record expects it.

    So does one at the second order, where TensorFlow is often wrong, or in an answer that is not unique; they must then
    positively agree.
    """
    try:
        assert_agree(got, want, problem, order, what)
    except AssertionError:
        agrees = problem.slope_agrees(index, got, order)
        expected = any(when(problem.call, index) for when in DEPARTURES.get(problem.call.op, {}).values())
        if not (expected or (agrees and (order == 2 or problem.case.compare))):
            raise
        return agrees
    return True


def check_order(problem, order):
    """Returns whether anything vouched for the gradient."""
    wanted, vouched = problem.theirs(order), False
    try:
        found = problem.ours(order)
    except REFUSALS:
        if wanted is None:
            return False
        raise
    constant = [g is None for g in problem.ours(1)] if order == 2 else [False] * len(found)
    for position, (index, got) in enumerate(zip(problem.sources, found)):
        if constant[position]:
            continue
        what = f"the gradient of order {order} for input {index} of {problem.call}"
        assert got is None or got[0].shape == problem.call.inputs[index].shape, what
        if wanted is None:
            agrees = None if got is None else problem.slope_agrees(index, got, order)
        else:
            agrees = _judge(problem, index, got, wanted[position], order, what)
        assert agrees is not False, f"{what} is not what finite differences give"
        vouched |= bool(agrees)
    return vouched


def check_traced(problem, view):
    for index, got, want in zip(problem.sources, problem.traced(view), problem.ours(1), strict=True):
        what = f"the gradient for input {index} of {problem.call}, traced with {view}"
        assert (got is None) == (want is None), what
        if got is not None:
            assert_close(got[0], want[0], problem, what)


def smooth(problem):
    """Whether there is a second order to speak of, and digits enough to show it."""
    values = [*problem.call.inputs, *problem.outputs, *(g[0] for g in problem.ours(1) if g)]
    if problem.case.compare and any(TOLERANCES.get(x.dtype.name, 0) > 1e-9 for x in values):
        return False  # only finite differences could tell, and they need double precision here
    return all(x.dtype.name in DIFFERENCES and np.isfinite(x).all() for x in values if inexact(x))


def has_rule(op):
    return (entry := gradients.find(op)) is not None and entry.rule is not None


def check_gradients(op, checked, everything):
    """Takes (call, case, TensorFlow's outcome) triples."""
    if not has_rule(op) or op in PROGRAMS:
        return
    problems = [Problem(*entry) for entry in checked if not entry[1].fails and any(map(inexact, entry[2]))]
    problems = [problem for problem in problems if problem.sources]
    random.Random(op).shuffle(problems)
    passed = []
    for problem in problems:
        if (everything or len(passed) < FIRST_ORDER_SAMPLE) and check_order(problem, 1):
            passed.append(problem)
    assert passed, f"no case in the record of {op} checks its gradient"
    passed.sort(key=lambda problem: not all(y.size for y in problem.outputs))
    views = itertools.cycle(VIEWS)
    for problem in passed if everything else passed[:DEEPER_SAMPLE]:
        if smooth(problem):
            check_order(problem, 2)
        for view in VIEWS if everything else itertools.islice(views, 2):
            check_traced(problem, view)
