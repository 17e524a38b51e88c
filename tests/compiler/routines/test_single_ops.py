"""The routines for sorting, small matrices and text, against NumPy and Python, on more than the ops' records hold."""

import base64
from unittest import mock

import numpy as np
import pytest

import tensorlet as tf
from tensorlet.ops.text.bytestrings import strings
from tensorlet.runtime.plan.regions import Region


def compiled(op, **arguments):
    """The op's results in a traced function that is fed its first argument."""
    (name, x), *rest = arguments.items()
    function = tf.function(lambda x: getattr(tf.raw_ops, op)(**{name: x}, **dict(rest)), autograph=False)
    with mock.patch.object(Region, "deliver", autospec=True, side_effect=Region.deliver) as deliver:
        results = tf.nest.flatten(function(x))
    ((region, _, _, outputs),) = (call.args for call in deliver.call_args_list)
    assert outputs is not None and op in [each.op for each in region.instructions], "it was not compiled"
    return [part.numpy() for part in results]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.uint32, np.int64, np.uint64])
@pytest.mark.parametrize("k", [2, 9, 700, 3000])
def test_top_k_is_a_stable_sort(dtype, k):
    random = np.random.default_rng(k)
    x = random.integers(0, 256, (4, 3000 * np.dtype(dtype).itemsize), np.uint8).view(dtype)
    if x.dtype.kind == "f":
        x[~(np.abs(x) > 1e-30)] = np.nan  # compiled code takes denormals for zero
        x[0, :6] = [0, -0.0, 0, np.inf, -np.inf, np.nan]
    x[1], x[2] = np.sort(x[1]), random.choice(x[0, :9], 3000)
    want = np.argsort(-x if x.dtype.kind == "f" else ~x, kind="stable")[:, :k]
    np.testing.assert_array_equal(compiled("TopKV2", input=x, k=k)[1], want)
    np.testing.assert_array_equal(tf.raw_ops.TopKV2(input=x, k=k)[1], want)


@pytest.mark.parametrize(("size", "dtype"), [(1, np.float32), (19, np.float32), (48, np.float64)])
def test_small_matrices(size, dtype):
    x = np.random.default_rng(size).normal(size=(33, size, size)).astype(dtype)
    square, close = x @ x.mT + np.eye(size, dtype=dtype), {"atol": 2000 * np.finfo(dtype).eps}
    (root,), (solution,) = compiled("Cholesky", input=square), compiled("MatrixSolve", matrix=square, rhs=x)
    np.testing.assert_allclose(root, np.linalg.cholesky(square), **close)
    np.testing.assert_allclose(square @ solution, x, **close)
    np.testing.assert_allclose(root @ compiled("MatrixTriangularSolve", matrix=root, rhs=x)[0], x, **close)
    for got, want in zip(compiled("LogMatrixDeterminant", input=x), np.linalg.slogdet(x)):
        np.testing.assert_allclose(got, want, **close)


@pytest.mark.parametrize("precision", [-1, 0, 3, 12])
def test_floats_are_printed_as_in_c(precision):
    x = np.float32([0, -0.0, 0.5, 1.5, -2.5, 0.0625, *np.geomspace(-1e-14, -1e6, 500), *np.arange(500) / 16])
    want = [b"%.*f" % (6 if precision < 0 else precision, number) for number in x.tolist()]
    assert compiled("AsString", input=x, precision=precision)[0].tolist() == want


def test_utf8_is_mended_as_in_python():
    edges = np.uint8(
        [0, 0x41, 0x7F, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC1, 0xC2, 0xE0, 0xED, 0xEF, 0xF0, 0xF4, 0xF5]
    )
    texts = [row.tobytes() for row in np.random.default_rng(0).choice(edges, (20_000, 5))]
    splits, codes = compiled("UnicodeDecode", input=strings(texts), input_encoding="UTF-8")
    assert ["".join(map(chr, row)) for row in np.split(codes, splits[1:-1])] == [
        x.decode(errors="replace") for x in texts
    ]


def test_base64_with_and_without_padding():
    texts = [np.random.default_rng(size).bytes(size) for size in range(70)]
    encoded = [*map(base64.urlsafe_b64encode, texts)]
    assert compiled("DecodeBase64", input=strings(encoded + [x.rstrip(b"=") for x in encoded]))[0].tolist() == texts * 2
    assert compiled("EncodeBase64", input=strings(texts), pad=True)[0].tolist() == encoded
    assert compiled("EncodeBase64", input=strings(texts))[0].tolist() == [x.rstrip(b"=") for x in encoded]


def test_text_is_cased_and_split_as_in_python_at_any_length():
    edges = np.frombuffer(b"\0\1 !@AZ[`az{\x80\xa0\xc1\xda\xe1\xff", np.uint8)
    texts = [np.random.default_rng(size).choice(edges, size).tobytes() for size in (*range(70), 300_000)]
    assert compiled("StringLower", input=strings(texts))[0].tolist() == [*map(bytes.lower, texts)]
    assert compiled("StringUpper", input=strings(texts))[0].tolist() == [*map(bytes.upper, texts)]
    for mark in (b" ", b"\1", b"\xa0"):
        tokens = compiled("StringSplitV2", input=strings(texts), sep=mark)[1]
        assert tokens.tolist() == [token for text in texts for token in text.split(mark)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_decimals_are_read_as_in_python(dtype):
    texts = [b"0", b"-0", b"-0.0", b"16777217", *(b"%.4f" % x for x in np.geomspace(-1e-4, -1e6, 500))]
    want = np.array([*map(float, texts)], dtype)
    assert compiled("StringToNumber", string_tensor=strings(texts), out_type=dtype)[0].tobytes() == want.tobytes()


@pytest.mark.parametrize("shape", [(5, 1), (9, 8), (7, 43), (4, 5, 19), (3, 1, 4, 1)])
@pytest.mark.parametrize("share", [0.05, 1])
def test_where(shape, share):
    flags = np.random.default_rng(0).random(shape) < share
    np.testing.assert_array_equal(compiled("Where", condition=flags)[0], np.argwhere(flags))
