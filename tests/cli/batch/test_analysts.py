"""Tables as analysts have them and want them back: partitions, gaps, no header, kept columns and one file."""

import csv
import datetime
import json
import math
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.absences import needs_posix
from tests.cli.batch.conftest import read_lines
from tests.cli.batch.test_formats import IDS, Y, example, write, write_lines, write_records


def read(path):
    if path.endswith("parquet"):
        return pq.read_table(path).to_pylist()
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file) if path.endswith("csv") else map(json.loads, file))


@pytest.fixture
def score(cli, model):
    """Runs the command into one file, and gives its rows."""

    def run(*arguments, output="scores.jsonl"):
        done = cli("predict", model, *arguments, "-o", output, "--overwrite")
        assert done.status == 0, done.err
        run.summary = done.out
        return read(output)

    return run


def write_partitions():
    columns = {"x": [[1.0, 2.0, 3.0]] * 3, "index": [0, 1, 2], "city": ["São Paulo/SP", None, "a=b"]}
    table = pa.table(columns | {"month": ["01", "10", "10"]})
    pq.write_to_dataset(table, "data", partition_cols=["index", "city", "month"])
    return table


@pytest.mark.parametrize("given", ["data", "data/*/*/*/*.parquet", "data/index=*"])
def test_partitions_are_columns(score, given):
    table = write_partitions()
    rows = score(given, "-s", "two", "--keep", "*", output="scores.parquet")
    assert rows == table.append_column("y", [[321.0, 322.0, 323.0]]).to_pylist()
    assert score(given, "-k", "index", "-k", "month")[0] == {"index": 0, "month": "01", "y": 321}
    assert score(given, "-s", "echo", "-c", "text=index")[2]["same"] == "2"


@needs_posix
def test_a_pattern_takes_no_partition_and_a_link_gives_one(score):
    Path("elsewhere").mkdir(), Path("data").mkdir()
    Path("elsewhere/a.csv").write_text("a,b,c\n1,2,3\n")
    Path("data/year=2024").symlink_to("../elsewhere")
    assert score("data", "-c", "x=*", "--keep", "year") == [{"year": 2024, "y": 321}]


GAPS = {
    "a.csv": lambda: Path("a.csv").write_text("x_0;x_1;x_2\n1,5;;3\nNA;2;nan\n"),
    "list.csv": lambda: Path("list.csv").write_text('x\n"[1.5,null,3]"\n"[NaN,2,null]"\n'),
    "a.jsonl": lambda: write_lines("a.jsonl", [{"x0": 1.5, "x2": 3}, {"x0": None, "x1": 2, "x2": ""}]),
    "a.parquet": lambda: pq.write_table(pa.table({"x": [[1.5, None, 3], [math.nan, 2, None]]}), "a.parquet"),
    "a.npy": lambda: np.save("a.npy", [[1.5, math.nan, 3], [math.nan, 2, math.nan]]),
}


@pytest.mark.parametrize("name", GAPS)
def test_empty_numbers_are_filled(score, name):
    GAPS[name]()
    assert [row["y"] for row in score(name, "--fill", "0.125")] == [302.75, 32.625]
    assert "Filled 3 empty values" in score.summary


def test_each_column_may_have_its_own_fill(score, predict):
    Path("a.csv").write_text("x_0,x_1,x_2\n,,3\n")
    predict("a.csv").refused("the cell is empty", "--fill")
    rows = score("a.csv", "--fill", "X 1=-2", "--fill", "7", "--keep", "x_1", "-k", "x_0")
    assert rows == [{"x_0": "", "x_1": None, "y": 287}]
    write_lines("a.jsonl", [{"x": None, "text": None}, {"x": [], "text": "a"}])
    assert [row["y"] for row in score("a.jsonl", "--fill", "x=1")] == [111, 111]
    assert [row["same"] for row in score("a.jsonl", "-s", "echo", "--fill", "text=?")] == ["?", "a"]
    predict("a.csv", "--fill", "z=1").refused("'z'", "no such column")
    predict("a.csv", "--fill", "mean").refused("--fill takes a number")


def test_quoted_numbers_are_numbers(predict):
    write_lines("a.jsonl", [{"x": ["1", 2, "3e0"]}, {"x": ["1,234", 0, 0]}])
    done = predict("a.jsonl", "--on-error", "reject")
    assert done.column("y") == [321] and "--decimal" in done.rejects[0]["error"]
    write_lines("b.jsonl", [{"ids": [str(2**60 + 1), 1]}])
    assert predict("b.jsonl", "-s", "sums", output="sums").column("sums") == [[2**60 + 1, 2**60 + 2]]


@pytest.mark.parametrize(
    "text", ["a,0.5,2,3\nb,1,0,0\n", "a;0,5;2,0;3,0\nb;1,0;0,0;0,0", "a, 0.5, 2, 3, \nb, 1, 0, 0, "]
)
def test_a_file_without_a_header(score, predict, text):
    Path("a.csv").write_text(text)
    predict("a.csv").refused("--no-header")
    assert score("a.csv", "--no-header", "-k", 1) == [{"1": "a", "y": 320.5}, {"1": "b", "y": 1}]
    assert score("a.csv", "--no-header", "-c", "x=4,2-3", "--shard-rows", 1)[0]["y"] == 208
    assert score("a.csv", "--names", "id,x0,x1,x2", "-k", "id")[0] == {"id": "a", "y": 320.5}
    predict("a.csv", "--names", "x0,x1,x2").refused("3 names", "4 cells")


def test_parquet_keeps_every_type(cli, model, score):
    columns = {
        "x": pa.array([[1, 2, 3], [1, None, 3], [0, 0, 1]], pa.list_(pa.float32())),
        "small": pa.array([1, 2, None], pa.uint8()),
        "ratio": pa.array([0.1, 0.2, None], pa.float32()),
        "price": [Decimal("1.10"), None, Decimal("-2.50")],
        "day": [datetime.date(2024, 2, 29), None, None],
        "at": pa.array([1, 2, None], pa.timestamp("ns", "UTC")),
        "kind": pa.array(["a", "b", "a"]).dictionary_encode(),
        "more": [{"a": [1], "b": b"\xff"}, None, None],
        "y": [True, False, None],
    }
    pq.write_table(pa.table(columns), "a.parquet")
    options = "a.parquet", "--keep", "*", "--on-error", "reject", "--shard-rows", 1
    assert cli("predict", model, *options, "-o", "scores.parquet").status == 0
    expected = pq.read_table("a.parquet").take([0, 2]).rename_columns([*list(columns)[:-1], "input_y"])
    scores = pq.read_table("scores.parquet")
    assert scores.schema.types[:-1] == expected.schema.types and scores["y"].to_pylist() == [321, 100]
    assert scores["at"].equals(expected["at"])  # Python's own times have no nanoseconds
    assert scores.drop_columns(["at", "y"]).to_pylist() == expected.drop_columns("at").to_pylist()
    score(*options)
    assert Path("scores.jsonl").read_text().splitlines()[0] == (
        '{"x":[1.0,2.0,3.0],"small":1,"ratio":0.1,"price":1.10,"day":"2024-02-29",'
        '"at":"1970-01-01 00:00:00.000000001+00:00","kind":"a","more":{"a":[1],"b":{"b64":"/w=="}},'
        '"input_y":true,"y":321.0}'
    )
    score(*options, output="scores.csv")
    assert Path("scores.csv").read_text().splitlines()[2] == '"[0.0,0.0,1.0]",,,-2.50,,,"a",,,100.0'


def test_the_type_of_a_csv_column_fits_all_its_cells_in_all_files(score):
    Path("a.csv").write_text("zip,n,price,ok,late,value\n" + "10115,1,1.10,TRUE,5,1\n" * 1500 + "01067,,2,false,5,2\n")
    Path("b.csv").write_text("value;late;extra\n-0,5;n/a;-1,50\n")
    rows = score("a.csv", "b.csv", "-s", "number", "--keep", "*", output="scores.parquet")
    kinds = "string int64 double bool string double double double"
    assert " ".join(map(str, pq.read_schema("scores.parquet").types)) == kinds
    assert [list(row.values()) for row in rows[-3:]] == [
        ["10115", 1, 1.1, True, "5", 1, None, 1],
        ["01067", None, 2, False, "5", 2, None, 2],
        [None, None, None, None, "n/a", -0.5, -1.5, -0.5],
    ]
    score("a.csv", "b.csv", "-s", "number", "--keep", "*", output="scores.csv")
    assert Path("scores.csv").read_text().splitlines()[1] == '"10115",1,1.10,true,"5",1,,1.0'


def test_the_other_formats_keep_their_columns(score):
    rows = [{"value": 1, "a": 1, "b": [1]}] * 1200 + [{"value": 2, "a": "1", "b": [0.5], "c": {"d": None}}]
    write_lines("a.jsonl", rows)
    options = "-s", "number", "--keep", "*"
    assert score("a.jsonl", *options)[-2:] == [{**rows[0], "c": None, "same": 1}, {**rows[-1], "same": 2}]
    assert score("a.jsonl", *options, output="s.parquet")[-1] == {**rows[-1], "c": '{"d":null}', "same": 2}
    write_records("a.tfrecord", [example(value=[1.0], tags=[b"a"]), example(value=[2.0], tags=[b"b", b"c"])])
    assert [row["tags"] for row in score("a.tfrecord", *options, output="s.parquet")] == [[b"a"], [b"b", b"c"]]
    write("a.npy")
    for output in ("s.parquet", "s.jsonl"):
        assert score("a.npy", "--keep", "*", output=output)[1] == {"id": 101, "x": [1.5, 2, 2.5], "y": Y[1]}


def test_what_cannot_be_kept(predict):
    Path("a.csv").write_bytes(b"value,note\n1,caf\xe9\n")
    predict("a.csv", "-s", "number", "--keep", "*").refused("row 1", "'note'", "--encoding")
    predict("a.csv", "-s", "number", "--keep", "name").refused("'name'", "no input has")
    Path("a.jsonl").write_text('{"value": 1}\n{"value": 1, "a": ' + "[" * 600 + "]" * 600 + "}")
    predict("a.jsonl", "-s", "number", "--keep", "*").refused("row 2", "nested")


@pytest.mark.parametrize("output", ["scores.csv", "scores.jsonl", "scores.parquet"])
def test_one_file(score, output):
    write("a.csv"), write("b.npy")
    rows = score("a.csv", "b.npy", "-k", "id", "--shard-rows", 10, output=output)
    assert [(int(row["id"]), float(row["y"])) for row in rows] == [*zip(IDS, Y)] * 2
    assert sorted(path.name for path in Path().iterdir()) == ["a.csv", "b.npy", output]
    Path("a.csv").write_text("x0,x1,x2\n")
    assert score("a.csv", output=output) == []


def test_one_file_resumes_and_replaces_nothing_unasked(cli, model):
    Path("a.csv").write_text("x0,x1,x2\n1,2,3\n1,,3\n")

    def run(*arguments, output="s.csv"):
        return cli("predict", model, "a.csv", "-o", output, "--shard-rows", 1, "--json", *arguments)

    run().refused("row 2")
    assert not Path("s.csv").exists()
    run("--fill", 0).refused("--fill was not given", "--overwrite")
    assert run("--on-error", "reject").json["kept_shards"] == 1
    assert [row["y"] for row in read("s.csv")] == ["321.0"] and read("s.csv.rejects.jsonl")[0]["row"] == 2
    run("--fill", 0).refused("s.csv exists", "--overwrite")
    assert run("--fill", 0, "--overwrite").json["rows"] == 2
    run("--overwrite", output="a.csv").refused("both an input and the output")
    run("--format", "jsonl", output="t.csv").refused("--format is jsonl")
    run(output="t.xlsx").refused(".csv, .jsonl or .parquet")
    run("-s", "lookup", "-c", "index=x2", output="t.csv").refused("row 1")
    assert sorted(path.name for path in Path().iterdir()) == ["a.csv", "s.csv"]
    assert run("--fill", 0, output="folder.csv/").json["shards"] == 2
    assert run("--fill", 0, output="folder.csv").json["kept_shards"] == 2
    assert run("--fill", 1, "--overwrite", output="folder.csv").json["kept_shards"] == 0


def test_the_apostrophes_can_be_taken_off_again(score):
    texts = ["=1+1", "'=1+1", "'tis", "''", "it's", "-5", ""]
    write_lines("a.jsonl", [{"text": text} for text in texts])
    rows = score("a.jsonl", "-s", "echo", "--keep", "text", output="scores.csv")
    assert [(row["text"].removeprefix("'"), row["same"].removeprefix("'")) for row in rows] == [*zip(texts, texts)]
    assert "in front of 8 cells" in score.summary


def test_a_job_of_the_first_release_goes_on_by_its_rules(predict):
    write_lines("a.jsonl", [{"id": key, "text": "'tis"} for key in ("a", 1, "1")])
    arguments = "a.jsonl", "-s", "echo", "-k", "id", "--shard-rows", 1
    predict(*arguments, output_format="csv").refused("row 3")
    record = json.loads(Path("out/_job.json").read_text())
    known = json.loads((Path(__file__).parents[2] / "released/predict/output/_job.json").read_text())["options"]
    record.update(version=1, options={name: record["options"][name] for name in known})
    Path("out/_job.json").write_text(json.dumps(record))
    assert predict(*arguments, output_format="csv").json["kept_shards"] == 2
    assert read("out/part-00000-00002-of-00003.csv") == [{"id": "1", "same": "'tis"}]
    assert json.loads(Path("out/_job.json").read_text())["version"] == 1


def test_a_number_and_its_text_are_different_keys(predict):
    write_lines("a.jsonl", [{"id": key, "value": 0} for key in (1, "A-1", "1")])
    assert predict("a.jsonl", "-s", "number", "-k", "id").column("id") == [1, "A-1", "1"]
    predict("a.jsonl", "-s", "number", "-k", "id", output="c", output_format="parquet").refused("row 3", "alike")


@pytest.mark.parametrize("shard_rows", [1, 99])
@pytest.mark.parametrize(
    ("last", "is_total"), [("Total,5,7,9", True), ("Grand total:,5,,", True), ("Total,1,1,1", False)]
)
def test_a_row_of_totals_is_left_out(cli, model, shard_rows, last, is_total):
    Path("a.csv").write_text(f"id,x0,x1,x2\na,1,2,3\nb,4,5,6\n{last}\n,,,\n")
    done = cli("predict", model, "a.csv", "-o", "out", "--format", "jsonl", "--shard-rows", shard_rows)
    assert [row["y"] for row in read_lines("out")] == [321, 654, *([] if is_total else [111])]
    assert ("1 row of totals" in done.out and "a.csv line 4" in done.out.replace("\n", "")) == is_total


def test_a_flag_that_repeats_is_no_total(cli, model):
    Path("a.csv").write_text("title,x0,x1,x2\nAlien,1,2,3\nHeat,0,5,6\nTotal Recall,1,1,1\n")
    cli("predict", model, "a.csv", "-o", "out", "--format", "jsonl")
    assert [row["y"] for row in read_lines("out")] == [321, 650, 111]
