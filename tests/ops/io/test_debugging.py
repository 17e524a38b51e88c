import time

import numpy as np
import pytest

from tensorlet.core import kernels
from tensorlet.core.context import Context
from tests.ops.harness import as_call, ask_tensorflow, environment, run_kernel, suite
from tests.ops.records import SPECIALS, Generator, bfloat16, case, record, rejects


def messages(op, **arguments):
    """What TensorFlow and Tensorlet say about one bad input."""
    call, given = as_call(op, rejects(**arguments))
    return ask_tensorflow(op, given).message, run_kernel(call).message


@record("Assert")
def _(g):
    yield case(condition=True, data=[b"unused", g.array((2, 2))])
    yield case(condition=True, data=[g.array((3,))], summarize=1)
    yield rejects(condition=False, data=[g.array((3,))])
    yield rejects(condition=[True, True], data=[0])


@pytest.mark.parametrize("summarize", [-1, 0, 1, 3, 4, 6, 100])
def test_assert_has_tensorflows_message(summarize):
    g = Generator("Assert")
    data = [g.array((2, 2), dtype) for dtype in ("f2", "f4", "f8", "i1", "u8", bfloat16)]
    data += [g.array((2, 2), bool)] if summarize else []  # for booleans alone, TensorFlow would leave out the "..."
    data += [g.array(shape, np.int32) for shape in ((), (0, 2), (5,), (2, 2, 2), (3, 1))]
    data += [np.float32([*SPECIALS, 0.1, 1e10]), b"x must be 'small'\n\x01", "naïve"]
    want, got = messages("Assert", condition=False, data=data, summarize=summarize)
    assert got.startswith("assertion failed: [")
    assert got in want


@record("CheckNumerics", "CheckNumericsV2")
def _(g):
    for dtype in g.dtypes():
        yield case(tensor=g.array((2, 3), dtype), message="m")
        for bad in (np.nan, -np.inf):
            yield rejects(tensor=np.array([1, bad], dtype), message="m")
    yield case(tensor=g.array((0,)), message="")


@pytest.mark.parametrize("op", ["CheckNumerics", "CheckNumericsV2"])
@pytest.mark.parametrize("values", [[np.nan], [np.inf], [-np.inf, np.nan], [np.inf, -np.inf], SPECIALS])
def test_check_numerics_has_tensorflows_message(op, values):
    want, got = messages(op, tensor=np.float32(values), message="logits")
    assert got.startswith("logits : Tensor had")
    assert got in want


@record("Print")
def _(g):
    for dtype in g.dtypes():
        yield case(input=g.array((2,), dtype), data=[g.array((2, 2))], message="m", first_n=0)


@record("PrintV2")
def _(g):
    yield case(input=b"", end="")
    yield case(input=b"", output_stream="log(info)")
    yield rejects(input=[b"a", b"b"])


def test_printed_text(capsys):
    call, _ = as_call("Print", case(input=0, data=[[1, 2, 3, 4], b"a"], message="seen ", first_n=2))
    kernel, context = kernels.bind(call.op, call.attrs), Context(environment(), "print", "print")
    for _ in range(3):
        kernel(context, call.inputs)
    run_kernel(as_call("PrintV2", case(input="naïve", output_stream="stdout", end="!"))[0])
    assert tuple(capsys.readouterr()) == ("naïve!", "seen [1 2 3...][a]\n" * 2)


@record("Timestamp")
def _(g):
    def later(got, want):
        assert want[0] <= got[0] <= time.time()

    yield case().compared_by(later)


test_op = suite(__name__)
