"""Every format in and out, the matching of columns, and the ways in which models take rows."""

import csv
import gzip
import json
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

from tensorlet import filesystem
from tests.absences import needs_posix
from tests.cli.batch.conftest import read_lines

X = np.arange(69, dtype=np.float32).reshape(23, 3) / 2
Y = (X @ [1, 10, 100]).tolist()
IDS = list(range(100, 123))
DIGITS = Path(__file__).parents[3] / "examples" / "digits"


def example(**features):
    def feature(values):
        kind = {float: "float_list", int: "int64_list", bytes: "bytes_list"}[type(values[0])]
        return tf.train.Feature(**{kind: {"value": values}})

    features = tf.train.Features(feature={name: feature(values) for name, values in features.items()})
    return tf.train.Example(features=features).SerializeToString()


def write_records(path, records, compression=""):
    with tf.io.TFRecordWriter(path, compression) as writer:
        for record in records:
            writer.write(record)


def write_lines(path, rows):
    Path(path).write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def write(name):
    pairs = list(zip(IDS, X.tolist()))
    if "tfrecord" in name:
        compression = "GZIP" if "gz" in name else "ZLIB" if "zlib" in name else ""
        write_records(name, [example(id=[key], x=x) for key, x in pairs], compression)
    elif "parquet" in name:
        kind = pa.list_(pa.float32(), 3 if "fixed" in name else -1)
        table = pa.table({"id": IDS, "x": pa.array(X.tolist(), kind), "unused": [None] * len(X)})
        pq.write_table(table, name, row_group_size=2 if "small" in name else 12)
    elif "npy" in name:
        np.save(name, np.array(pairs, [("id", ">i4"), ("x", "f8", 3)]))
    else:
        lines = [json.dumps({"id": key, "x": x}) for key, x in pairs]
        if "csv" in name:
            lines = ["x_2,x_0,id,x_1", *(f"{x[2]},{x[0]},{key},{x[1]}" for key, x in pairs)]
        data = "\n".join(lines).encode("utf-16" if "wide" in name else "utf-8")
        Path(name).write_bytes(gzip.compress(data) if name.endswith("gz") else data)


SPLIT = ["a.tfrecord", "a.parquet", "fixed.parquet", "small.parquet", "a.npy", "a.jsonl", "a.csv", "wide.csv"]
WHOLE = ["gz.tfrecord-00000-of-00001", "a.tfrecord.zlib", "a.jsonl.gz", "a.csv.gz"]


@pytest.mark.parametrize("name", SPLIT + WHOLE)
def test_each_format_gives_every_row_in_order(predict, name):
    write(name)
    done = predict(name, "--key", "id", "--shard-rows", 5, "--batch-size", 3)
    assert done.column("y") == Y
    assert done.column("id") == (list(map(str, IDS)) if "csv" in name else IDS)
    assert done.json["shards"] >= 5 if name in SPLIT else done.json["shards"] == 1
    plain = predict(name, "--shard-rows", 5, output="plain")
    assert plain.rows == [{"file": str(Path(name).resolve()), "row": row + 1, "y": y} for row, y in enumerate(Y)]


@pytest.mark.parametrize("array", [X, np.asfortranarray(X), X.astype(">f8"), X[:, None]])
def test_a_plain_array_goes_to_the_only_input(predict, array):
    np.save("x.npy", array)
    assert predict("x.npy", "--shard-rows", 10, "--batch-size", 4).column("y") == Y


def test_records_go_whole_to_a_model_that_parses_them(predict):
    write("a.tfrecord")
    assert predict("a.tfrecord", "-s", "examples", "-k", "id").rows == [{"id": i, "y": y} for i, y in zip(IDS, Y)]


def test_a_trained_model_gives_what_tensorflow_does_from_flat_columns(predict):
    images = np.random.default_rng(0).random((9, 8, 8), np.float32)
    header = ",".join(f"Pixel {index}" for index in range(64))
    np.savetxt("images.csv", images.reshape(9, 64), delimiter=",", header=header, comments="")
    done = predict("images.csv", "--column", "x=pixel*", model=DIGITS / "model")
    expected = tf.saved_model.load(str(DIGITS / "model")).signatures["serving_default"](x=images)
    assert done.column("digit") == expected["digit"].numpy().tolist()
    np.testing.assert_allclose(done.column("probabilities"), expected["probabilities"], atol=1e-5)


def test_a_frozen_graph(predict):
    Path("graph.pbtxt").write_text("""
        node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
        node { name: "y" op: "Square" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
    """)
    write("a.jsonl")
    assert predict("a.jsonl", "--fetch", "y", model="graph.pbtxt").column("y") == (X * X).tolist()


def test_patterns_keep_the_order_of_the_first_file(predict):
    Path("1.csv").write_text("id,a,b,c\nk,1,2,3\n")
    Path("2.csv").write_text("C,id,b,a\n3,l,2,1\n")
    assert predict("?.csv", "-c", "x=*", "-k", "id").rows == [{"id": "k", "y": 321}, {"id": "l", "y": 321}]


def test_several_inputs_and_keys(predict):
    write_lines("a.jsonl", [{"day": "Mon", "id": 7, "head": [1, 2], "tail": 3, "INDEX": 4000.0}])
    done = predict("a.jsonl", "-s", "two", "-c", "x=head,tail", "-k", "id", "-k", "day")
    assert done.rows == [{"id": 7, "day": "Mon", "y": 4321}]


def test_a_fixed_batch_is_filled_up(predict):
    write("a.npy")
    assert predict("a.npy", "-s", "fixed").column("y") == Y


def test_scalar_inputs_take_a_row_at_a_time(predict):
    write_lines("a.jsonl", ["a b", "c"])
    assert predict("a.jsonl", "-s", "one").column("words") == [["a", "b"], ["c"]]


def test_a_job_keeps_its_precision(predict):
    np.save("x.npy", X[:3])
    job = "x.npy", "-s", "scaled", "-i", "scale=2", "--select", "y"
    predict(*job, "--precision", "int8").refused("float32 or bfloat16")
    assert predict(*job, "--precision", "bfloat16").column("y") == (X[:3] * 2).tolist()
    predict(*job, "--precision", "float32").refused("different job", "--precision was 'bfloat16'")


def test_constant_inputs_and_outputs_that_are_not_rows(predict):
    np.save("x.npy", X[:3])
    predict("x.npy", "-s", "scaled").refused("'scale' has no batch axis", "--input")
    predict("x.npy", "-s", "scaled", "-i", "scale=2").refused("'all'", "--select")
    assert predict("x.npy", "-s", "scaled", "-i", "scale=2", "--select", "y").column("y") == (X[:3] * 2).tolist()
    predict("x.npy", "-s", "scaled", "-i", "scale=3", "--select", "y").refused("different job", "--input")


@pytest.mark.parametrize("output_format", ["jsonl", "csv", "parquet"])
def test_rows_of_unequal_length_are_not_padded(predict, output_format):
    ids = [[1, 2], [3], [], [2**60, 5], [6, 7, 8], [9]]
    pq.write_table(pa.table({"ids": ids}), "a.parquet")
    assert predict("a.parquet", "-s", "sums", output_format=output_format).status == 0
    if output_format == "csv":
        sums = [json.loads(row["sums"]) for row in csv.DictReader(next(Path("out").glob("*.csv")).open())]
    else:
        sums = [row["sums"] for row in read_lines("out") or pq.read_table("out").to_pylist()]
    assert sums == [np.cumsum(row).tolist() for row in ids]


def test_parquet_shards_share_a_schema_even_without_rows(predict):
    write_lines("a.jsonl", [{"id": 1, "x": None}, {"id": 2, "x": [1, 2, 3]}])
    options = "-s", "scaled", "-i", "scale=2", "--select", "y", "-k", "id", "--shard-rows", 1, "--on-error", "reject"
    predict("a.jsonl", *options, output_format="parquet")
    assert pq.read_table("out").to_pylist() == [{"id": 2, "y": [2, 4, 6]}]


def test_the_output_has_the_format_of_a_table_that_went_in(cli, model):
    write("a.csv")
    done = cli("predict", model, "a.csv", "-o", "out", "-k", "id", "-s", "scaled", "-i", "scale=1", "--select", "y")
    assert "Input x: x_0, x_1, x_2\nWrote 23 rows in 1 shard to out" in done.out
    lines = Path("out/part-00000-00000-of-00001.csv").read_text().splitlines()
    assert lines[:2] == ['"id","y_0","y_1","y_2"', '"100",0.0,0.5,1.0']


def test_text_in_csv_stays_text(predict):
    texts = ["=1+1", "@SUM(A1)", " -2+3", "\tx", "'=a", "-5", "007", 'a,"b"\r\nc', "é", ""]
    write_lines("a.jsonl", [{"text": text, "=id": text} for text in texts])
    predict("a.jsonl", "-s", "echo", "-k", "=id", output_format="csv")
    header, *rows = csv.reader(next(Path("out").glob("*.csv")).open(newline="", encoding="utf-8"))
    assert header == ["'=id", "same"]
    assert rows == [[text, text] for text in [*(f"'{text}" for text in texts[:5]), *texts[5:]]]


def test_json_holds_any_bytes_and_any_float(predict):
    values = [{"b64": "/wA="}, '100% "\n']
    write_lines("a.jsonl", [{"text": value} for value in values])
    assert predict("a.jsonl", "-s", "echo").column("same") == values
    np.save("a.npy", [np.nan, -np.inf, 0.1, 1e300])
    assert predict("a.npy", "-s", "number", output="numbers").column("same") == ["NaN", "-Infinity", 0.1, 1e300]


def test_folders_are_walked_without_markers_or_the_output(predict):
    Path("data/more").mkdir(parents=True)
    write("data/a.csv"), write("data/more/b.jsonl")
    for name in ("_SUCCESS", ".hidden", "empty.csv"):
        Path("data", name).touch()
    for _ in range(2):
        assert predict("data", "data/a.csv", output="data/out").column("y") == Y + Y


@needs_posix
def test_a_link_back_to_a_folder_is_followed_once(predict):
    Path("data/more").mkdir(parents=True)
    write("data/a.csv")
    Path("data/more/up").symlink_to("..")
    assert predict("data").column("y") == Y


@needs_posix
def test_a_link_gives_the_format(predict):
    write("a.csv")
    Path("a.csv").rename("blob")
    Path("a.csv").symlink_to("blob")
    assert predict("a.csv").column("y") == Y


def test_any_filesystem(cli, model, tmp_path):
    write("a.parquet")
    root = f"ram://{tmp_path.name}"
    files = filesystem.for_path(root)
    files.makedirs(root)
    files.write(f"{root}/a.parquet", [Path("a.parquet").read_bytes()])
    assert cli("predict", model, f"{root}/*.parquet", "-o", f"{root}/out").status == 0
    assert pq.read_table(files.open(f"{root}/out/part-00000-00000-of-00001.parquet"))["y"].to_pylist() == Y
    files.delete_recursively(root)


def test_only_parquet_needs_pyarrow_and_only_a_cluster_dask(predict, monkeypatch):
    names = ["a.parquet", "a.npy", "a.tfrecord", "a.csv", "a.jsonl"]
    for name in names:
        write(name)
    for module in ("pyarrow", "pyarrow.parquet", "distributed"):
        monkeypatch.setitem(sys.modules, module, None)
    predict("a.parquet").refused("tensorlet[tables]", "pip install pyarrow")
    predict("a.npy", output_format="parquet").refused("tensorlet[tables]")
    predict("a.npy", "--scheduler", "127.0.0.1:1").refused("tensorlet[cluster]", "pip install dask distributed")
    assert predict(*names[1:]).column("y") == Y * 4


def test_a_terminal_gets_a_progress_bar(predict, monkeypatch):
    write("a.npy")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(type(sys.stderr), "isatty", lambda self: True, raising=False)
    shown = predict("a.npy").err
    assert "100%" in shown and "23 rows" in shown
