"""A model for each kind of input, written by real TensorFlow, and a way to run the command and read what it wrote."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.cli.conftest import cli  # noqa: F401


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """Its default signature gives `y = x @ [1, 10, 100]`."""
    import tensorflow as tf

    root = tf.Module()
    root.weights = tf.Variable(np.float32([1, 10, 100]))

    def signature(function, **specs):
        specs = {name: tf.TensorSpec(*spec, name) for name, spec in specs.items()}
        return tf.function(function, autograph=False).get_concrete_function(**specs)

    def dot(x):
        return {"y": tf.linalg.matvec(x, root.weights)}

    def parsed(examples):
        return dot(tf.io.parse_example(examples, {"x": tf.io.FixedLenFeature([3], tf.float32)})["x"])

    rows, texts, numbers = ([None, 3], tf.float32), ([None], tf.string), ([None], tf.int32)
    signatures = {
        "serving_default": signature(dot, x=rows),
        "examples": signature(parsed, examples=texts),
        "fixed": signature(dot, x=([4, 3], tf.float32)),
        "echo": signature(lambda text: {"same": text}, text=texts),
        "one": signature(lambda text: {"words": tf.strings.split(text)}, text=([], tf.string)),
        "number": signature(lambda value: {"same": value}, value=([None], tf.float64)),
        "lookup": signature(lambda index: {"y": tf.gather(root.weights, index)}, index=numbers),
        "sums": signature(lambda ids: {"sums": tf.cumsum(ids, 1)}, ids=([None, None], tf.int64)),
        "scaled": signature(lambda x, scale: {"y": x * scale, "all": root.weights + 0}, x=rows, scale=([], tf.float32)),
        "pixels": signature(lambda image: {"same": image}, image=([None, 4, 6, 3], tf.float32)),
        "grey": signature(lambda image: {"same": image}, image=([None, None, None], tf.uint8)),
        "planes": signature(lambda image: {"same": image}, image=([None, 3, 5, 6], tf.uint8)),
        "encoded": signature(lambda data: {"size": tf.shape(tf.io.decode_png(data))}, data=([], tf.string)),
        "two": signature(lambda x, index: {"y": dot(x)["y"] + tf.cast(index, tf.float32)}, x=rows, index=numbers),
    }
    path = tmp_path_factory.mktemp("batch") / "model"
    tf.saved_model.save(root, str(path), signatures)
    return path


def read_lines(folder):
    shards = sorted(Path(folder).glob("part-*.jsonl"))
    return [json.loads(line) for shard in shards for line in shard.read_bytes().splitlines()]


@pytest.fixture
def predict(cli, model):  # noqa: F811
    """Runs the command into `out`. The outcome has the `rows` and `rejects` that are there afterwards."""

    def run(*arguments, output="out", output_format="jsonl", model=model):
        outcome = cli("predict", model, *arguments, "--output", output, "--format", output_format, "--json")
        outcome.rows, outcome.rejects = read_lines(output), read_lines(Path(output, "_rejects"))
        outcome.column = lambda name: [row[name] for row in outcome.rows] if outcome.status == 0 else outcome.err
        return outcome

    return run
