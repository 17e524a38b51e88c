"""With the routines on, ops give what they give with them off, which `tests/ops` compares with TensorFlow."""

import random
from itertools import product
from unittest import mock

import numpy as np
import pytest

from tensorlet.base import errors, settings
from tensorlet.compiler.routines import NativeRoutine
from tensorlet.core import dtypes
from tensorlet.ops.io.decoding import _csv_columns
from tensorlet.ops.state.key_index import key_index
from tensorlet.ops.state.table_storage import StaticTable
from tensorlet.ops.text.bytestrings import parse_numbers, strings
from tensorlet.ops.text.regexes import Regex
from tests.ops.harness import as_call, assert_same, run_kernel
from tests.ops.records import case
from tools.list_ops import records

OPS = """
AsString
DecodeBase64 DecodeCSV Fingerprint ParseExampleV2 ParseSequenceExampleV2 RaggedCross RaggedFillEmptyRows ReduceJoin
SegmentMean SegmentSum SparseCross SparseCrossHashed SparseFillEmptyRows SparseReshape SparseSegmentMean
SparseSegmentSqrtN SparseSegmentSum SparseToDense StaticRegexFullMatch StaticRegexReplace StringJoin StringLength
StringNGrams StringSplit StringSplitV2 StringToHashBucket StringToHashBucketFast StringToHashBucketStrong Substr
UniqueWithCountsV2 Where
"""


def plainly(function, *arguments):
    with mock.patch.object(settings, "compile", False):
        return function(*arguments)


@pytest.fixture
def accepted(monkeypatch):
    """The names of the routines that ran and did not decline."""
    names, loaded = [], NativeRoutine._loaded

    def watched(routine, size):
        def run(*arguments):
            if (result := native(*arguments)) is not None:
                names.append(routine.source.__name__)
            return result

        return (native := loaded(routine, size)) and run

    monkeypatch.setattr(NativeRoutine, "_loaded", watched)
    return names


@pytest.mark.parametrize("op", OPS.split())
def test_every_case_of_the_record(op, accepted):
    for one in records()[op].cases():
        if not one.build:
            call, _ = as_call(op, one)
            got, want = run_kernel(call), plainly(run_kernel, call)
            if isinstance(want, errors.OpError):
                assert (type(got), got.message) == (type(want), want.message)
            else:
                assert_same(got, want, case(), str(call))
    assert accepted


@pytest.mark.parametrize("dtype", [dtypes.string, dtypes.int64, dtypes.int32])
def test_tables_find_what_a_dict_does(dtype, accepted):
    rng = np.random.default_rng(0)
    pool = rng.integers(-(2**31), 2**31, 4000).astype(dtype.storage)
    if dtype is dtypes.string:
        pool = strings([bytes(rng.integers(2, size=rng.integers(20), dtype=np.uint8)) for _ in pool])
    numbers = {key: number for number, key in enumerate(pool[:2000].tolist())}
    table = StaticTable("", dtype, dtypes.int64)
    table.restore(pool[:2000], np.array([numbers[key] for key in pool[:2000].tolist()]))
    wanted = rng.choice(pool, 5000)[::2]
    assert table.find(wanted, np.array(-1)).tolist() == [numbers.get(key, -1) for key in wanted.tolist()]
    assert accepted[-1].startswith("find_")


def test_keys_that_all_collide_are_declined():
    mixed = np.arange(1000, dtype=np.uint64) * np.uint64(pow(0x9E3779B97F4A7C15, -1, 2**64))
    assert key_index((mixed ^ mixed >> 32).view(np.int64), 1000) is None


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "i8", "u4", "u8"])
def test_decimals(dtype, accepted):
    def outcome(text):
        try:
            return parse_numbers([text], np.dtype(dtype)).tobytes()
        except errors.InvalidArgumentError as error:
            return error.message

    rng = random.Random(0)
    texts = ["".join(rng.choices("0123456789.-e ", [9] * 10 + [6, 2, 1, 1], k=rng.randrange(21))) for _ in range(400)]
    for text in [*texts, "0", "-0", "-0.0", "1.", ".", "-", "-.5", "16777217", "2147483648", "9007199254740993"]:
        for signed in (text.encode(), b"-" + text.encode()):
            assert outcome(signed) == plainly(outcome, signed), signed
    assert accepted


def test_csv_fields(accepted):
    def outcome(record):
        try:
            return _csv_columns([record], b",", True, 2, ())
        except errors.InvalidArgumentError as error:
            return error.message

    for length in range(7):
        for record in map(bytes, product(b'a,"\n', repeat=length)):
            assert outcome(record) == plainly(outcome, record), record
    assert accepted


def random_pattern(rng, depth=2):
    def piece():
        if rng.random() < 0.15:
            return rng.choice(["^", "$", r"\b", r"\B", r"\A", r"\z"])
        atom = rng.choice(
            ["a", "a", "b", "A", "k", ".", " ", "é", r"\w", r"\s", r"\n", "[^a]", "[a-k]", r"\x62", r"\pL"]
        )
        if depth and rng.random() < 0.3:
            atom = rng.choice(["(", "(?:"]) + random_pattern(rng, depth - 1) + ")"
        if rng.random() < 0.4:
            atom += rng.choice(["*", "+", "?", "{2}", "{0,2}", "{2,}", "{1,3}", "{0}"]) + rng.choice(["", "", "?"])
        return atom

    return "|".join(
        "".join(piece() for _ in range(rng.choice([0, 1, 1, 2, 2, 3]))) for _ in range(rng.choice([1, 1, 2, 3]))
    )


def check_patterns(seed, count):
    rng = random.Random(seed)
    letters, weights = ["a", "b", "A", "k", " ", "\n", "é", "\u212a"], [30, 15, 6, 4, 10, 5, 1, 1]
    texts = strings(["".join(rng.choices(letters, weights, k=rng.randrange(9))).encode() for _ in range(60)])
    for _ in range(count):
        pattern = rng.choice(["", "", "", "(?i)", "(?m)", "(?s)"]) + random_pattern(rng)
        regex = Regex(pattern.encode())
        assert regex.full_match(texts).tolist() == plainly(regex.full_match, texts).tolist(), pattern
        for arguments in ((texts, rb"<\0>", True), (texts, b"-", False)):
            assert regex.replace(*arguments).tolist() == plainly(regex.replace, *arguments).tolist(), pattern


def test_automata_match_as_re2_does(accepted):
    check_patterns(0, 300)
    assert accepted.count("full_match") > 200 and accepted.count("replace") > 400


@pytest.mark.parametrize(
    ("pattern", "text"),
    [(b"a+b|c", b"a" * 10**5 + b"c"), (b"(a|b)*a(a|b){20}", b"ab" * 20), (b"a|b", b"a" * 2**19)],
    ids=["quadratic", "many states", "long result"],
)
def test_what_is_too_much_for_an_automaton_is_left_to_re2(pattern, text):
    arguments = strings([text, b"abc"]), b"xyz", True
    assert Regex(pattern).replace(*arguments).tolist() == plainly(Regex(pattern).replace, *arguments).tolist()
