"""The block LSTM and GRU cells, with their backward kernels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensorlet.core.arrays import INT64, Array, Arrays, invalid
from tensorlet.core.gradients import Applied, Gradients, gradient
from tensorlet.core.numpy_arrays import NumpyArrays
from tensorlet.core.registry import ShapeContext, op
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.ops.calculus import relay
from tensorlet.ops.checks import require_rank, require_shape
from tensorlet.ops.rules import dims, like

Step = Callable[[Array, list[Array]], tuple[list[Array], list[Array]]]
"""From a step's number and the state, to the next state and the step's results."""


def _scan(
    xp: Arrays, step: Step, count: Any, state: list[Array], shapes: Sequence[Sequence[Any]]
) -> tuple[list[Array], list[Array]]:
    """Runs `count` steps. Gives the last state, and each result, of the given shape, stacked over the steps."""
    stacks = [xp.zeros((count, *shape), state[0].dtype) for shape in shapes]
    if count == 0:
        return state, stacks
    if isinstance(xp, NumpyArrays):  # where each scatter would copy the whole stack
        rows = []
        for index in range(count):
            state, results = step(xp.scalar(index, INT64), state)
            rows.append(results)
        return state, [xp.stack(column) for column in zip(*rows)]
    split = 1 + len(state)

    def body(values: list[Array]) -> list[Array]:
        state, results = step(values[0], values[1:split])
        return [values[0] + 1, *state, *(xp.scatter("set", s, values[0], r) for s, r in zip(values[split:], results))]

    final = xp.loop(lambda values: values[0] < xp.scalar(count, INT64), body, [xp.scalar(0, INT64), *state, *stacks])
    return final[1:split], final[split:]


def _transposed(xp: Arrays, matrix: Array) -> Array:
    return xp.transpose(matrix, (1, 0))


def _rows(xp: Arrays, x: Array) -> Array:
    """[time, batch, n] as one matrix."""
    return xp.reshape(x, (x.shape[0] * x.shape[1], x.shape[2]))


class _Lstm:
    """One layer's weights. Its gates are packed in the order i, c, f, o, but i, f, c, o in the V2 ops."""

    def __init__(self, xp: Arrays, op_name: str, operands: Sequence[Array], use_peephole: bool) -> None:
        x, cs, h, w, wci, wcf, wco, b = operands
        require_rank(x, 3 if op_name.startswith("Block") else 2, "x")
        require_rank(cs, 2, "cs_prev")
        *_, batch, depth = x.shape
        cells = cs.shape[1]
        require_shape(cs, (batch, cells), "cs_prev")
        require_shape(h, (batch, cells), "h_prev")
        require_shape(w, (depth + cells, 4 * cells), "w")
        require_shape(b, (4 * cells,), "b")
        for name, peephole in zip(("wci", "wcf", "wco"), (wci, wcf, wco) if use_peephole else ()):
            require_shape(peephole, (cells,), name)
        self.xp, self.cells, self.bias = xp, cells, xp.widen(b)
        self.order = (0, 2, 1, 3) if op_name.endswith("V2") else (0, 1, 2, 3)
        self.input_weights = xp.widen(xp.narrow(w, 0, 0, depth))
        self.state_weights = xp.widen(xp.narrow(w, 0, depth, cells))
        self.peepholes = [xp.widen(peephole) for peephole in (wci, wcf, wco)] if use_peephole else []

    def project(self, x: Array) -> Array:
        return self.xp.dot(self.xp.widen(x), self.input_weights) + self.bias

    def forward(self, projected: Array, cs_prev: Array, h_prev: Array, forget_bias: float, clip: float) -> list[Array]:
        """i, cs, f, o, ci, co and h."""
        xp = self.xp
        gates = projected + xp.dot(h_prev, self.state_weights)
        i, ci, f, o = (xp.narrow(gates, 1, place * self.cells, self.cells) for place in self.order)
        if self.peepholes:
            i, f = i + cs_prev * self.peepholes[0], f + cs_prev * self.peepholes[1]
        i, ci, f = xp.sigmoid(i), xp.tanh(ci), xp.sigmoid(f + forget_bias)
        cs = i * ci + f * cs_prev
        if clip > 0:
            cs = xp.clip(cs, -clip, clip)
        o, co = xp.sigmoid(o + cs * self.peepholes[2] if self.peepholes else o), xp.tanh(cs)
        return [i, cs, f, o, ci, co, o * co]

    def backward(self, cs_prev: Array, saved: Sequence[Array], cs_grad: Array, h_grad: Array) -> tuple[Array, Array]:
        """The gradients of `cs_prev` and of the packed gates."""
        i, _, f, o, ci, co = saved
        do = o * (1 - o) * h_grad * co
        dcs = (1 - co * co) * h_grad * o + cs_grad
        if self.peepholes:
            dcs = dcs + do * self.peepholes[2]
        gates = i * (1 - i) * dcs * ci, (1 - ci * ci) * dcs * i, f * (1 - f) * dcs * cs_prev, do
        before = dcs * f
        if self.peepholes:
            before = before + gates[0] * self.peepholes[0] + gates[2] * self.peepholes[1]
        return before, self.xp.concat([gates[place] for place in self.order], 1)

    def peephole_gradients(self, gates: Array, cs_prev: Array, cs: Array) -> list[Array]:
        xp = self.xp
        if not self.peepholes:
            return [xp.zeros((self.cells,), gates.dtype)] * 3
        di, _, df, do = (xp.narrow(gates, 1, place * self.cells, self.cells) for place in self.order)
        return [xp.reduce("sum", product, [0]) for product in (di * cs_prev, df * cs_prev, do * cs)]


def _widened(xp: Arrays, values: Sequence[Array], shape: Sequence[Any]) -> list[Array]:
    for value in values:
        require_shape(value, shape, "each saved activation and gradient")
    return [xp.widen(value) for value in values]


def _cell_shape(c: ShapeContext) -> TensorShape:
    return c.shapes[1].merge_with([dims(c.shapes[0], 2)[0], None])


@op("LSTMBlockCell", shape=_cell_shape)
def lstm_cell(xp: Arrays, *operands: Array, forget_bias: float, cell_clip: float, use_peephole: bool) -> list[Array]:
    lstm, (x, cs, h) = _Lstm(xp, "LSTMBlockCell", operands, use_peephole), operands[:3]
    return lstm.forward(lstm.project(x), xp.widen(cs), xp.widen(h), forget_bias, cell_clip)


def _gates_shape(c: ShapeContext, count: int) -> TensorShape:
    batch, cells = _cell_shape(c)
    return TensorShape([batch, cells and count * cells])


@op("LSTMBlockCellGrad", shape=lambda c: [_cell_shape(c), _gates_shape(c, 4), *[_cell_shape(c)[1:]] * 3])
def lstm_cell_gradient(xp: Arrays, *operands: Array, use_peephole: bool) -> list[Array]:
    lstm, cs_prev = _Lstm(xp, "LSTMBlockCellGrad", operands[:8], use_peephole), xp.widen(operands[1])
    *saved, cs_grad, h_grad = _widened(xp, operands[8:], cs_prev.shape)
    before, gates = lstm.backward(cs_prev, saved, cs_grad, h_grad)
    return [before, gates, *lstm.peephole_gradients(gates, cs_prev, saved[1])]


def _steps(xp: Arrays, seq_len_max: Array, x: Array) -> Any:
    if not 0 <= (steps := xp.one_int(seq_len_max)) <= x.shape[0]:
        raise invalid(f"seq_len_max must be from 0 to {x.shape[0]}, got {steps}")
    return steps


def _block_shape(c: ShapeContext) -> TensorShape:
    return TensorShape([*dims(c.shapes[1], 3)[:2], dims(c.shapes[2], 2)[1]])


@op("BlockLSTM", "BlockLSTMV2", shape=_block_shape)
def block_lstm(
    xp: Arrays,
    seq_len_max: Array,
    *operands: Array,
    op_name: str,
    cell_clip: float,
    use_peephole: bool,
    forget_bias: float = 0.0,
) -> list[Array]:
    lstm, (x, cs, h) = _Lstm(xp, op_name, operands, use_peephole), operands[:3]
    steps = _steps(xp, seq_len_max, x)
    projected = xp.reshape(lstm.project(_rows(xp, x)), (*x.shape[:2], 4 * lstm.cells))

    def step(time: Array, state: list[Array]) -> tuple[list[Array], list[Array]]:
        results = lstm.forward(xp.gather(projected, time), state[0], state[1], forget_bias, cell_clip)
        return [results[1], results[6]], results

    _, stacks = _scan(xp, step, steps, [xp.widen(cs), xp.widen(h)], [cs.shape] * 7)
    return [xp.pad(stack, [(0, x.shape[0] - steps), (0, 0), (0, 0)]) for stack in stacks]


@op("BlockLSTMGrad", "BlockLSTMGradV2", shape=like(*range(1, 9)))
def block_lstm_gradient(
    xp: Arrays, seq_len_max: Array, *operands: Array, op_name: str, use_peephole: bool
) -> list[Array]:
    lstm, (x, cs_first, h_first) = _Lstm(xp, op_name, operands[:8], use_peephole), map(xp.widen, operands[:3])
    steps, shape = _steps(xp, seq_len_max, x), cs_first.shape
    *saved, h, cs_grad, h_grad = _widened(xp, operands[8:], (x.shape[0], *shape))
    cs_prev, h_prev = xp.concat([cs_first[None], saved[1]], 0), xp.concat([h_first[None], h], 0)

    def step(done: Array, state: list[Array]) -> tuple[list[Array], list[Array]]:
        time = xp.scalar(steps - 1, INT64) - done
        cs_then, cs_later, h_later, *then = (xp.gather(values, time) for values in (cs_prev, cs_grad, h_grad, *saved))
        before, gates = lstm.backward(cs_then, then, state[0] + cs_later, state[1] + h_later)
        return [before, xp.dot(gates, _transposed(xp, lstm.state_weights))], [gates]

    firsts, (gates,) = _scan(xp, step, steps, [xp.zeros(shape, x.dtype)] * 2, [(shape[0], 4 * lstm.cells)])
    gates = _rows(xp, xp.flip(gates, 0))
    inputs, hidden, before, after = (_rows(xp, xp.narrow(v, 0, 0, steps)) for v in (x, h_prev, cs_prev, saved[1]))
    x_grad = xp.reshape(xp.dot(gates, _transposed(xp, lstm.input_weights)), (steps, *x.shape[1:]))
    return [
        xp.pad(x_grad, [(0, x.shape[0] - steps), (0, 0), (0, 0)]),
        *firsts,
        xp.dot(_transposed(xp, xp.concat([inputs, hidden], 1)), gates),
        *lstm.peephole_gradients(gates, before, after),
        xp.reduce("sum", gates, [0]),
    ]


@gradient("BlockLSTM", "BlockLSTMV2")
def _block_lstm_backward(op: Applied, *given: Tensor) -> Gradients:
    """Only the cell states and the outputs pass gradients on, not the gates."""
    return None, *relay(op, op.type.replace("LSTM", "LSTMGrad"), *op.inputs, *op.outputs, given[1], given[6])


def _gru_cells(x: Array, h: Array, w_ru: Array, w_c: Array, b_ru: Array, b_c: Array) -> Any:
    require_rank(x, 2, "x")
    require_rank(h, 2, "h_prev")
    (batch, depth), cells = x.shape, h.shape[1]
    require_shape(h, (batch, cells), "h_prev")
    require_shape(w_ru, (depth + cells, 2 * cells), "w_ru")
    require_shape(w_c, (depth + cells, cells), "w_c")
    require_shape(b_ru, (2 * cells,), "b_ru")
    require_shape(b_c, (cells,), "b_c")
    return cells


@op("GRUBlockCell", shape=_cell_shape)
def gru_cell(xp: Arrays, x: Array, h: Array, w_ru: Array, w_c: Array, b_ru: Array, b_c: Array) -> list[Array]:
    cells = _gru_cells(x, h, w_ru, w_c, b_ru, b_c)
    gates = xp.sigmoid(xp.dot(xp.concat([x, h], 1), w_ru) + b_ru)
    r, u = xp.narrow(gates, 1, 0, cells), xp.narrow(gates, 1, cells, cells)
    c = xp.tanh(xp.dot(xp.concat([x, h * r], 1), w_c) + b_c)
    return [r, u, c, u * (h - c) + c]


@op("GRUBlockCellGrad", shape=lambda c: [c.shapes[0], _cell_shape(c), _cell_shape(c), _gates_shape(c, 2)])
def gru_cell_gradient(xp: Arrays, *operands: Array) -> list[Array]:
    cells, (x, h, w_ru, w_c) = _gru_cells(*operands[:6]), operands[:4]
    (r, u, c, grad), depth = _widened(xp, operands[6:], h.shape), x.shape[1]
    dc = grad * (1 - u) * (1 - c * c)
    through_c = xp.dot(dc, _transposed(xp, w_c))
    reset = xp.narrow(through_c, 1, depth, cells)
    gates = xp.concat([reset * h * r * (1 - r), grad * (h - c) * u * (1 - u)], 1)
    through_gates = xp.dot(gates, _transposed(xp, w_ru))
    h_grad = xp.narrow(through_gates, 1, depth, cells) + reset * r + grad * u
    return [xp.narrow(through_gates + through_c, 1, 0, depth), h_grad, dc, gates]
