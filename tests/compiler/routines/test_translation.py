"""The dialect means what Python does, and declines whatever would leave its arguments."""

import os
import platform
import subprocess
import sys
from math import copysign, exp, log, sqrt

import numpy as np
import pytest

from tensorlet.compiler.routines.dialect import Doubles, Floats, Ints, Reals, Strings, Words, little_endian
from tensorlet.compiler.routines.loading import native

DECLINED = None


def _digits(number: int) -> tuple[int, int]:
    count, total = 0, 0
    while number:
        count, total, number = count + 1, total + number % 10, number // 10
    return count, total


def tangle(limit: int, results: Words) -> int:
    found = 0
    for number in range(3, limit, 2):
        count, total = _digits(number)
        if total & 1 and not (count == 2 or 5 < total <= 9):
            continue
        if found == len(results):
            break
        results[found] = max(-total, -7) if number % 3 else number << count ^ total >> 1
        found += 1
    return found


def read(data: bytes, at: int) -> int:
    return data[at]


def read_word(data: bytes, at: int) -> int:
    return little_endian(data, at, 4)


def divide(a: int, b: int) -> int:
    return a // b


def write(words: Words, at: int) -> None:
    words[at] = 1


def copy_part(texts: Strings, start: int, stop: int, pieces: Strings) -> None:
    pieces[0] = texts[0][start:stop]


def share(texts: Strings, copies: Strings) -> None:
    copies[0] = texts[0]


def add(target: Floats, source: Floats) -> None:
    target[:] += source


def mixed(x: Reals, counts: Ints, narrow: Reals, wide: Doubles) -> int:
    total, least = 0.0, x[0]
    for at in range(len(x)):
        total, least = total + float(x[at]) / 3, min(least, x[at])
        narrow[at] = -(x[at] * 0.1 - 2) if 0 < x[at] <= 1.5 else max(x[at], -0.25)
        wide[at] = copysign(sqrt(abs(total)), least) + log(exp(total) + 1) + counts[at] / 2
    narrow[1:] += least * x[1:]
    return int(total * 100)


def objects(*values):
    return np.fromiter(values, object)


@pytest.mark.parametrize("limit", [0, 4, 50, 1000])
def test_control_flow_is_pythons(limit):
    got, want = np.zeros((2, 200), np.int64)
    assert native(tangle)(limit, got) == tangle(limit, want)
    np.testing.assert_array_equal(got, want)


def test_indices_and_divisors_are_checked():
    assert [native(read)(b"ab", at) for at in (0, 1, 2, -1, 2**62)] == [97, 98, *[DECLINED] * 3]
    assert [native(read_word)(b"\0\1\0\0\0", at) for at in (0, 1, 2, -1, -4, 2**63 - 1)] == [256, 1, *[DECLINED] * 4]
    assert [native(divide)(7, b) for b in (2, 0)] == [3, DECLINED]
    words = np.zeros(4, np.int64)
    assert [native(write)(words[1:3], at) for at in (-1, 1, 2)] == [DECLINED, 0, DECLINED]
    assert words.tolist() == [0, 0, 1, 0]
    for start, stop in ((2, 1), (-1, 1), (0, 4), (0, -1)):
        assert native(copy_part)(objects(b"abc"), start, stop, objects(None)) is DECLINED


def test_arguments_and_elements_of_other_types_are_declined():
    words, run = np.zeros(8, np.int64), native(write)
    frozen = np.frombuffer(bytes(8), np.int64)
    others = [words.astype(dtype) for dtype in ("i4", "f8", ">i8", object)]
    for other in (*others, words[::2], words.reshape(2, 4), words[0, ...], frozen, [0], None):
        assert run(other, 0) is DECLINED
    for other in ("text", None, 1, bytearray(b"a"), np.bytes_(b"a")):
        assert native(read)(other, 0) is native(share)(objects(other), objects(None)) is DECLINED
    texts = objects(b"abc")
    assert native(copy_part)(texts, 0, 1, texts) is DECLINED


def test_an_integer_that_is_not_one_raises():
    with pytest.raises(TypeError):
        native(divide)("7", 1)
    with pytest.raises(OverflowError):
        native(divide)(2**63, 1)
    assert native(divide)(7) is DECLINED


def test_strings_are_counted_once_for_each_holder():
    text, copies, pieces = bytes(range(9)), objects(None), objects(None)
    before = sys.getrefcount(text)
    native(share)(objects(text), copies)
    native(copy_part)(objects(text), 1, 4, pieces)
    assert copies[0] is text
    after, piece = sys.getrefcount(text), pieces[0]
    del pieces
    alone = text[1:4]
    others = sys.getrefcount(piece) - sys.getrefcount(alone)
    assert (after - before, piece, others) == (1, b"\1\2\3", 0)


def test_floats_add_at_every_length():
    run = native(add)
    for length in range(11):
        target = np.arange(12, dtype=np.float32)
        assert run(target[:length], np.ones(length, np.float32)) == 0
        np.testing.assert_array_equal(target, np.arange(12) + (np.arange(12) < length))
    assert run(target, target[1:]) is DECLINED


@pytest.mark.parametrize(("reals", "dtype"), [("Reals", np.float32), ("Doubles", np.float64)])
def test_floats_are_numpys(reals, dtype):
    x, counts = np.random.default_rng(0).normal(size=21).astype(dtype), np.arange(-9, 12, dtype=np.int32)
    got, want = ([np.zeros(21, dtype), np.zeros(21)] for _ in range(2))
    assert native(mixed, reals)(x, counts, *got) == mixed(x, counts, *want)
    for ours, theirs in zip(got, want):
        np.testing.assert_allclose(ours, theirs, atol=8 * np.finfo(ours.dtype).eps, rtol=0)
    assert native(mixed, reals)(x.astype(np.float16), counts, *got) is DECLINED


def test_only_a_large_batch_with_the_compiler_on_and_a_cold_cache_loads_llvm(tmp_path):
    script = """
import sys, numpy as np
from tensorlet.base import settings
from tensorlet.ops.text.hash_functions import fingerprint64
for settings.compile, size in ((True, 5), (False, 500), (True, 500)):
    fingerprint64(np.full(size, b"a", object))
    print("llvmlite.binding" in sys.modules)
"""
    for last in ("True", "False") if sys.platform == "linux" and platform.machine() == "x86_64" else ("True",):
        environment = os.environ | {"TENSORLET_CACHE_DIR": str(tmp_path)}
        output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
        assert output.split() == ["False", "False", last]
