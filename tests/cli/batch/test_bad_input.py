"""Bad rows, bad files, and CSV as spreadsheets save it."""

import gzip
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.cli.batch.test_formats import example, write, write_records

CLEAN = "id,x_0,x_1,x_2\n007,0.5,2,3\n008,1234.5,0,-1\n"
SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "utf-32": CLEAN.encode("utf-32"),
    "semicolons": CLEAN.replace(",", ";").encode(),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").encode(),
    "grouped": b"id;x_0;x_1;x_2\n007;0,5;2;3\n008;1.234,5;0;-1\n",
    "quoted commas": b'id,x_0,x_1,x_2\n007,"0,5",2,3\n008,"1234,5",0,-1\n',
    "declared": ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
    "spaced": b'x_0, "id", x_1, x_2\n0.5, 007, 2, 3\n1234.5, "008", 0, -1\n',
    "cr": CLEAN.replace("\n", "\r").encode(),
    "header": CLEAN.replace("id,x_0,x_1,x_2", " ID ,X 0, x_1,X_2").encode(),
    "empty rows": ("\n,,,\n" + CLEAN.replace("\n", "\n\n,,,\n \n")).encode(),
    "empty columns": CLEAN.replace("\n", ",,\n").encode(),
    "title": ("Measurements; spring\n\n" + CLEAN).encode(),
    "quoted newlines": b'id,note,x_0,x_1,x_2\n007,"a\r\nb,""c""",0.5,2,3\n008,caf\xe9,1234.5,0,-1',
    "list": b'id,x\n007,"[0.5, 2, 3]"\n008,"[1234.5,0,-1]"\n',
}


@pytest.mark.parametrize("name", SAVED)
def test_spreadsheets_give_the_same_result(predict, name):
    Path("a.csv").write_bytes(SAVED[name])
    done = predict("a.csv", "--key", "id", "--shard-rows", 1)
    assert done.rows == [{"id": "007", "y": 320.5}, {"id": "008", "y": 1134.5}], done.err


@pytest.mark.parametrize(
    ("text", "mark", "value"),
    [("id;value\na;1.234\n", ".", 1.234), ("id;value\na;1.234\n", ",", 1234), ('id,value\na,"1,234"\n', ".", 1234)],
)
def test_an_ambiguous_number_needs_the_mark(predict, text, mark, value):
    Path("a.csv").write_text(text)
    predict("a.csv", "-s", "number").refused("a.csv, row 1 (line 2)", "thousands", "--decimal")
    assert predict("a.csv", "-s", "number", "--decimal", mark).column("same") == [value]


def test_another_encoding_must_be_named(predict):
    Path("a.csv").write_bytes("text\ncafé\n".encode("cp1252"))
    predict("a.csv", "-s", "echo").refused("row 1", "--encoding")
    assert predict("a.csv", "-s", "echo", "--encoding", "cp1252").column("same") == ["café"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(("name", "text"), [("a.csv", "text\né\nb\n"), ("a.jsonl", '"é"\n"b"\n')])
def test_a_named_encoding_reads_a_file_that_has_its_mark(predict, encoding, name, text):
    Path(name).write_bytes(("\ufeff" + text).encode(encoding))
    assert predict(name, "-s", "echo", "--encoding", encoding, "--shard-rows", 1).column("same") == ["é", "b"]


def test_a_named_encoding_wins_over_what_looks_like_a_mark(predict):
    Path("a.csv").write_bytes("ÿþ,text\n1,café\n".encode("cp1252"))
    assert predict("a.csv", "-s", "echo", "--encoding", "cp1252").column("same") == ["café"]


BAD_LINES = {
    "a.csv": {
        "1,2": "2 cells",
        "1,2,3,4": "4 cells",
        "1,,3": "empty",
        "1,1_0,3": "'1_0' is not a number",
        "1,1e99,3": "too large",
        '1,"2"x,3': "quotation mark",
    },
    "a.jsonl": {
        '{"x": [1, 2': "not valid JSON",
        '{"x": [1, 2]}': "shape [3]",
        '{"x": [1, "two", 3]}': "'two' is not a number",
        '{"x": [1, null, 3]}': "None is not a number",
        '{"x": [1, [2], 3]}': "unequal",
        '{"x": 1, "x": 2}': "twice",
        '{"z": 1}': "no value",
    },
}


@pytest.mark.parametrize("name", BAD_LINES)
def test_bad_rows_stop_the_job_or_are_set_aside(predict, name):
    header, good = ("x0,x1,x2", "1,2,3") if name == "a.csv" else ("", '{"x": [1, 2, 3]}')
    bad = BAD_LINES[name]
    Path(name).write_text("\n".join([header, good, good, *(f"{line}\n{good}" for line in bad)]))
    stopped = predict(name, "--shard-rows", 2)
    stopped.refused(f"{name}, row 3 (line 4)", next(iter(bad.values())), "--on-error reject")
    assert len(stopped.rows) == 2 and not Path("out/_SUCCESS").exists()
    for done in [predict(name, "--shard-rows", rows, "--on-error", "reject", output=f"{rows}") for rows in (2, 99)]:
        assert done.column("row") == [1, *range(2, 2 * len(bad) + 3, 2)] and set(done.column("y")) == {321}
        assert done.json["rejected"] == len(bad)
        for index, (reject, reason) in enumerate(zip(done.rejects, bad.values(), strict=True)):
            assert (reject["row"], reject["line"]) == (3 + 2 * index, 4 + 2 * index)
            assert reason in reject["error"] and reject["file"].endswith(name)


def test_rows_on_which_the_model_fails_are_found_in_their_batch(predict):
    pq.write_table(pa.table({"id": list("abcdefg"), "index": [0, 7, 1, None, 2**40, -9, 2]}), "a.parquet")
    predict("a.parquet", "-s", "lookup").refused("a.parquet, row 2: the model failed", "7")
    done = predict("a.parquet", "-s", "lookup", "-k", "id", "--on-error", "reject")
    assert done.rows == [{"id": "a", "y": 1}, {"id": "c", "y": 10}, {"id": "g", "y": 100}]
    assert [reject["key"]["id"] for reject in done.rejects] == list("bdef")


def test_a_fraction_is_not_an_integer(predict):
    Path("a.csv").write_text("index\n2.0\n1.5\n")
    predict("a.csv", "-s", "lookup").refused("row 2", "1.5 does not fit")


@pytest.mark.parametrize("signature", ["serving_default", "examples"])
def test_bad_records(predict, signature):
    good = example(x=[1.0, 2.0, 3.0])
    write_records("a.tfrecord", [good, b"\xff\xff", example(x=[1.0]), example(x=[b"a"] * 3), good])
    done = predict("a.tfrecord", "-s", signature, "--on-error", "reject")
    assert done.column("row") == [1, 5] and [reject["row"] for reject in done.rejects] == [2, 3, 4]


@pytest.mark.parametrize(
    ("name", "words"),
    [("a.tfrecord", "row 23"), ("a.npy", "row 23"), ("a.parquet", "damaged"), ("a.csv.gz", "truncated")],
)
def test_a_truncated_file_always_stops_the_job(predict, name, words):
    write(name)
    Path(name).write_bytes(Path(name).read_bytes()[:-10])
    predict(name, "--on-error", "reject").refused(name, words)


@pytest.mark.parametrize(
    ("name", "content", "options", "words"),
    [
        ("a.csv", b"a,b\n1,2\n", [], ["no column for the input 'x'", "'a', 'b'", "--column"]),
        ("a.csv", b"a,b\n1,2\nx,3\n", [], ["no column for the input 'x'", "line 1"]),
        ("a.csv", b"1,2,3\n4,5,6\n", ["-c", "x=*"], ["--no-header"]),
        ("a.csv", b"x0,x1,x2,X2\n1,2,3,4\n", [], ["2 columns that could be"]),
        ("a.csv", b"x0,x1,x3\n1,2,3\n", [], ["none numbered 2"]),
        ("a.csv", b'x0,x1,x2\n1,2,3\n1,"2,3\n1,2,3\n', ["--on-error", "reject"], ["line 3", "not closed"]),
        ("a.csv", ("名" + CLEAN).encode("utf-16-le"), [], ["--encoding"]),
        ("a.csv", CLEAN.encode(), ["--encoding", "utf-16"], ["is not utf-16", "--encoding"]),
        ("a.csv", CLEAN.encode(), ["-k", "name"], ["no column 'name' for --key"]),
        ("a.csv", CLEAN.encode(), ["-c", "z=a"], ["'z'", "inputs to fill are: x"]),
        ("a.csv", CLEAN.encode(), ["--on-error", "skip"], ["stop reject"]),
        ("a.json", b'[\n {"x": [1, 2, 3]}\n]', [], ["one JSON document"]),
        ("a.md", b"# Notes", [], ["--input-format"]),
        ("a.gz", gzip.compress(CLEAN.encode(), mtime=0), [], ["is this a TFRecord file"]),
    ],
)
def test_files_that_cannot_be_used(predict, name, content, options, words):
    Path(name).write_bytes(content)
    predict(name, *options).refused(*words)


def test_pickles_and_missing_files(predict):
    np.save("a.npy", np.array([{}]))
    predict("a.npy").refused("pickled")
    predict("*.csv").refused("No file matches *.csv")
