"""Every type that Parquet can hold, as an input and as a key, with nulls at every level."""

import base64
import csv
import datetime
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tensorlet as tf

pytest.importorskip("pyarrow", "27", reason="older ones cannot write all these types")


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    """Gives back rows of any shape. A signature has the name of its dtype."""
    signatures = {
        dtype: tf.function(lambda x: {"y": x}, [tf.TensorSpec(None, dtype, "x")])
        for dtype in ("float64", "int64", "string")
    }
    tf.saved_model.save(tf.Module(), folder := tmp_path_factory.mktemp("echo"), signatures)
    return folder


def tensors(rows, kind, shape, permutation=None):
    storage = pa.array(rows, pa.list_(kind, int(np.prod(shape))))
    return pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(kind, shape, permutation=permutation), storage)


def raw(values, kind):
    """Values that pyarrow would refuse to make."""
    plain = pa.binary() if isinstance(values[0], bytes) else pa.int32() if kind.bit_width == 32 else pa.int64()
    return pa.array(values, plain).view(kind)


def extension(kind, rows):
    return pa.ExtensionArray.from_storage(kind, pa.array(rows, kind.storage_type))


BAD = None
CUBE = np.arange(24).reshape(2, 3, 4)
FLAT, TURNED = CUBE.ravel().tolist(), CUBE.transpose(2, 0, 1).tolist()
INTEGERS = [getattr(pa, f"{sign}int{bits}")() for sign in ("", "u") for bits in (8, 16, 32, 64)]
LISTS = [pa.list_, pa.large_list, pa.list_view, pa.large_list_view]
TEXTS = [pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view()]
DECIMALS = [pa.decimal32(5, 1), pa.decimal64(12, 1), pa.decimal128(30, 1), pa.decimal256(50, 1)]
TIMES = [pa.date32(), pa.time32("ms"), pa.time64("us"), pa.time64("ns"), pa.duration("s"), pa.duration("ns")]
TIMES += [pa.timestamp(unit, zone) for unit in ("ms", "us", "ns") for zone in (None, "+05:30")]

INPUTS = [
    *(("int64", pa.array([1, None, 3], kind), [1, BAD, 3]) for kind in INTEGERS),
    *(("float64", pa.array([1.5, None], pa.float64()).cast(kind), [1.5, BAD]) for kind in (pa.float16(), pa.float32())),
    *(("float64", pa.array([Decimal("1.5"), None], kind), [1.5, BAD]) for kind in DECIMALS),
    *(("int64", pa.array([[1, 2], None, [3, None], [4]], of(pa.int8())), [[1, 2], BAD, BAD, [4]]) for of in LISTS),
    *(("int64", pa.array([[None], [[None]], [[2]]], of(of(pa.int8()))), [BAD, BAD, [[2]]]) for of in LISTS),
    *(("string", pa.array(["a", None, ""], kind), ["a", BAD, ""]) for kind in TEXTS),
    *(("int64", raw([1, 2, None], kind), [BAD] * 3) for kind in TIMES),
    ("int64", pa.array([2**64 - 1, 2**63 - 1, None], pa.uint64()), [BAD, 2**63 - 1, BAD]),
    ("int64", pa.array([Decimal(2**60 + 1), Decimal("1.0000000000000000001")]), [2**60 + 1, BAD]),
    ("int64", pa.array([True, None, False]), [1, BAD, 0]),
    ("int64", pa.nulls(2), [BAD] * 2),
    ("int64", pa.array([{"a": 1}, None]), [BAD] * 2),
    ("int64", pa.array([5, None, 7]).dictionary_encode(), [5, BAD, 7]),
    ("int64", extension(pa.bool8(), [0, None, 5]), [0, BAD, 1]),
    ("int64", extension(pa.opaque(pa.list_(pa.int8()), "a", "b"), [[1], None, [None]]), [[1], BAD, BAD]),
    ("int64", pa.array([[1, 2], [None, 4], [5, 6]], pa.list_(pa.int8(), 2)), [[1, 2], BAD, [5, 6]]),
    ("int64", pa.array([[1, 2], None, [5, 6]], pa.list_(pa.int8(), 2)), [[1, 2], BAD, [5, 6]]),
    ("int64", tensors([[1, None], [3, 4], None], pa.float32(), [2, 1]), [BAD, [[3], [4]], BAD]),
    ("int64", tensors([[True, False], [False, True]], pa.bool_(), [1, 2]), [[[1, 0]], [[0, 1]]]),
    ("int64", tensors([FLAT] * 2, pa.int32(), [2, 3, 4], [2, 0, 1]), [TURNED] * 2),
    ("int64", tensors([[None] * 24, FLAT], pa.int32(), [2, 3, 4], [2, 0, 1]), [BAD, TURNED]),
    (
        "int64",
        pa.ListArray.from_arrays([0, 1, 3], tensors([[None] * 24, FLAT, FLAT], pa.int32(), [2, 3, 4], [2, 0, 1])),
        [BAD, [TURNED] * 2],
    ),
    ("string", tensors([["a", "b"], ["c", None]], pa.string(), [1, 2], [1, 0]), [[["a"], ["b"]], BAD]),
    ("string", pa.array(["a", None, "a"]).dictionary_encode(), ["a", BAD, "a"]),
    ("string", pa.array([["a"], [None], ["b", "c"]]), [["a"], BAD, ["b", "c"]]),
    ("string", pa.array([b"a\0", None], pa.binary(2)), ["a\0", BAD]),
    ("string", extension(pa.json_(), ["{}", None]), ["{}", BAD]),
    ("string", raw([b"a", b"\xff", b"c"], pa.string()), ["a", BAD, "c"]),
    ("string", pa.array([1, 2]), [BAD] * 2),
]  # fmt: skip


@pytest.mark.parametrize(("dtype", "array", "expected"), INPUTS, ids=[str(case[1].type) for case in INPUTS])
def test_inputs(predict, echo, dtype, array, expected):
    """Row groups and parts cut the column into chunks and slices."""
    pq.write_table(pa.table({"x": pa.chunked_array([array] * 3)}), "in.parquet", row_group_size=2 * len(array))
    outcome = predict("in.parquet", "-s", dtype, "--on-error", "reject", "--shard-rows", len(array) + 1, model=echo)
    assert outcome.column("y") == [value for value in expected * 3 if value is not BAD]
    assert [reject["row"] for reject in outcome.rejects] == [n + 1 for n, x in enumerate(expected * 3) if x is BAD]


BYTES = [b"\xff", b"/w==", b'{"b64":"/w=="}', b"\\xff", b"a", b"a\0", b"", b"=1", b"'=1", b" a", b"\r", b"\n"]
KEYS = [
    *((pa.array([1, None, 3], kind), [2]) for kind in INTEGERS),
    *((raw([1, 2, 1000, 1001, None], kind), [5]) for kind in TIMES),
    *((pa.array(BYTES, kind), []) for kind in TEXTS[3:]),
    (raw([b"a", b"\xff", b"c"], pa.string()), [2]),
    (raw([b"a", b"\xff", b"c"], pa.string()).dictionary_encode(), [2]),
    (raw([1, 2**31 - 1, -(2**31), 2], pa.date32()), [2, 3]),
    (raw([1, 2**62, 2], pa.timestamp("ms")), [2]),
    (raw([1, 2**62, 2], pa.duration("s")), [2]),
    (raw([-1, -1001, -1000, 0], pa.duration("ns")), []),
    (pa.ListArray.from_arrays([0, 1, 2], raw([1, 2**31 - 1], pa.date32())), [2]),
    (pa.array([0.1, np.nextafter(0.1, 1), np.nan, None]), [4]),
    (pa.array([Decimal("1.0000000000000000001"), Decimal(1)]), []),
    (pa.array([2**64 - 1, 2**64 - 2], pa.uint64()), []),
    (pa.array([True, False, None]), [3]),
    (pa.array(["a", None, "b"]).dictionary_encode(), [2]),
    (pa.array([[b"a, b"], [b"a", b"b"], [None], [], None]), [5]),
    (pa.array([{"a": 1}, {"a": None}, None]), [3]),
    (pa.array([[(1, 2)], [(2, 1)], None], pa.map_(pa.int8(), pa.int8())), [3]),
    (extension(pa.uuid(), [bytes(16), b"\xff" * 16, None]), [3]),
    (tensors([[1, None], [1, 0]], pa.int8(), [2]), []),
]


def written_keys(folder, output_format):
    (shard,) = Path(folder).glob("part-*")
    if output_format == "parquet":
        return pq.read_table(shard)["id"].to_pylist()
    with shard.open(newline="\n", encoding="utf-8") as file:
        return [row["id"] for row in (csv.DictReader(file) if output_format == "csv" else map(json.loads, file))]


@pytest.mark.parametrize(("keys", "bad"), KEYS, ids=[str(case[0].type) for case in KEYS])
def test_distinct_keys_stay_distinct(predict, echo, keys, bad):
    pq.write_table(pa.table({"id": keys, "x": range(len(keys))}), "in.parquet")
    for kind in ("jsonl", "csv", "parquet"):
        options = "-s", "int64", "--key", "id", "--on-error", "reject"
        outcome = predict("in.parquet", *options, model=echo, output=kind, output_format=kind)
        assert outcome.status == 0, outcome.err
        assert [reject["row"] for reject in outcome.rejects] == bad
        assert len(set(map(repr, written_keys(kind, kind)))) == len(keys) - len(bad)


def test_how_keys_are_spelled(predict, echo):
    when = datetime.datetime(2020, 1, 2, 3, 4, 5)
    counts = [pa.scalar(when, pa.timestamp("ns")).value + more for more in (0, 7, 1000)]
    columns = {"id": [b"\xff", b"text", b"\xfe"], "at": raw(counts, pa.timestamp("ns", "+00:00")), "x": [1, 2, None]}
    pq.write_table(pa.table(columns), "in.parquet")
    outcome = predict("in.parquet", "-s", "int64", "--key", "id", "--key", "at", "--on-error", "reject", model=echo)
    assert outcome.column("id") == [{"b64": "/w=="}, "text"]
    assert outcome.column("at") == ["2020-01-02 03:04:05+00:00", "2020-01-02 03:04:05.000000007+00:00"]
    assert outcome.rejects[0]["key"] == {
        "id": {"b64": base64.b64encode(b"\xfe").decode()},
        "at": "2020-01-02 03:04:05.000001+00:00",
    }


def test_a_bad_key_stops_the_job_at_its_row(predict, echo):
    pq.write_table(pa.table({"id": raw([1, 2**31 - 1], pa.date32()), "x": [1, 2]}), "in.parquet")
    predict("in.parquet", "-s", "int64", "--key", "id", model=echo).refused("row 2", "'id'")


def test_columns_that_would_be_misread(predict, echo):
    pairs = pa.array([[(1, 2)]], pa.map_(pa.int8(), pa.int8()))
    times = pa.ListArray.from_arrays([0, 1], raw([1], pa.time64("ns")))
    pq.write_table(pa.table({"x": pairs, "id": times, "n": [1]}), "in.parquet")
    predict("in.parquet", "-s", "int64", model=echo).refused("'x'", "map")
    predict("in.parquet", "-s", "int64", "--column", "x=n", "--key", "id", model=echo).refused("'id'", "nanoseconds")


def test_a_name_with_a_dot(predict, echo):
    pq.write_table(pa.table({"a": [{"b": 1}], "a.b": [2]}), "in.parquet")
    assert predict("in.parquet", "-s", "int64", "--column", "x=a.b", model=echo).column("y") == [2]
