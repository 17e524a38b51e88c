import numpy as np

from tests.ops.harness import assert_same, suite
from tests.ops.layouts import ours
from tests.ops.records import case, record, rejects

SAVED = ["i", "cs", "f", "o", "ci", "co", "h"]


def operands(g, dtype, **shapes):
    return {name: g.array(shape, dtype, -0.7, 0.7) for name, shape in shapes.items()}


def lstm(g, dtype=np.float32, steps=4, batch=3, depth=5, cells=6, **attrs):
    peepholes = dict.fromkeys(["wci", "wcf", "wco"], (cells,))
    state = dict.fromkeys(["cs_prev", "h_prev"], (batch, cells))
    given = operands(g, dtype, w=(depth + cells, 4 * cells), b=(4 * cells,), **peepholes, **state)
    if g.op.startswith("Block"):
        given |= operands(g, dtype, x=(4, batch, depth)) | {"seq_len_max": np.int64(steps)}
    else:
        given |= operands(g, dtype, x=(batch, depth))
    given |= {"use_peephole": False} | attrs
    if "Grad" in g.op:
        given |= dict(zip(SAVED if g.op.startswith("Block") else SAVED[:-1], ours(g.op.replace("Grad", ""), **given)))
        given |= operands(g, dtype, cs_grad=given["cs"].shape, h_grad=given["cs"].shape)
    return given


def written(got, want):
    """Past seq_len_max TensorFlow writes only cs and h."""
    for index, (mine, theirs) in enumerate(zip(got, want)):
        steps = slice(None if SAVED[index] in ("cs", "h") else 2)
        assert_same([mine[steps]], [theirs[steps]], case(), SAVED[index])


@record("LSTMBlockCell", "BlockLSTM", "BlockLSTMV2", "LSTMBlockCellGrad", "BlockLSTMGrad", "BlockLSTMGradV2")
def _(g):
    for dtype in g.dtypes():
        yield case(**lstm(g, dtype))
        yield case(**lstm(g, dtype, use_peephole=True))
    yield case(**lstm(g, batch=1, depth=1, cells=19))
    if "Grad" not in g.op:
        yield case(**lstm(g, cell_clip=0.3, **({} if "V2" in g.op else {"forget_bias": -0.5})))
    if g.op.startswith("Block"):
        yield case(**lstm(g, steps=2)).compared_by(None if "Grad" in g.op else written)
    yield rejects(**lstm(g) | {"b": g.array((5,))})
    yield rejects(**lstm(g) | {"w": g.array((12, 24))})


@record("GRUBlockCell", "GRUBlockCellGrad")
def _(g):
    for batch, depth, cells in (3, 5, 6), (1, 1, 19):
        weights = {"w_ru": (depth + cells, 2 * cells), "w_c": (depth + cells, cells)}
        given = operands(
            g, np.float32, x=(batch, depth), h_prev=(batch, cells), b_ru=(2 * cells,), b_c=(cells,), **weights
        )
        if "Grad" in g.op:
            given |= dict(zip("ruc", ours("GRUBlockCell", **given))) | {"d_h": g.array((batch, cells))}
        yield case(**given)
    yield rejects(**given | {"b_c": g.array((2,))})


test_op = suite(__name__)
