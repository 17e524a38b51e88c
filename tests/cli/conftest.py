"""Runs the command in this process, on models that real TensorFlow writes."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from tensorlet.base import settings
from tensorlet.cli import main
from tensorlet.filesystem import access


def refuse_constant(name):
    raise AssertionError(f"{name} is not JSON")


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=refuse_constant)

    @property
    def values(self):
        assert self.status == 0, self.err
        return {name: facts["values"] for name, facts in self.json["outputs"].items()}

    def refused(self, *words):
        assert self.status == 2, self.out
        assert self.err.startswith("error: ") and "Traceback" not in self.err and "TRACEBACK" not in self.err
        assert all(word in self.err for word in words), self.err


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TENSORLET_TRACEBACK", raising=False)
    monkeypatch.setattr(access, "allowed_paths", [])

    def run(*arguments):
        before = settings.compile, settings.threads, settings.precision
        capsys.readouterr()
        try:
            with pytest.raises(SystemExit) as ended:
                main([str(argument) for argument in arguments])
        finally:
            settings.compile, settings.threads, settings.precision = before
            access.allowed_paths.clear()
        return Outcome(ended.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def digits():
    return Path(__file__).parents[2] / "examples" / "digits"


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """A SavedModel with a signature for each kind of input and output, and `outside.txt` beside its folder."""
    import tensorflow as tf

    folder = tmp_path_factory.mktemp("cli")
    (folder / "outside.txt").write_text("from outside")
    root = tf.Module()
    root.weights = tf.Variable(np.arange(6, dtype=np.float32).reshape(3, 2))

    def signature(function, **specs):
        return tf.function(function, autograph=False).get_concrete_function(
            **{name: tf.TensorSpec(*spec, name) for name, spec in specs.items()}
        )

    rows, strings = ([None, 3], tf.float32), ([None], tf.string)
    odd_names = ["file", "allow_pickle", "a/b:0", "[red]é[/red]", "\x1b[2Jclear"]
    signatures = {
        "serving_default": signature(lambda x: {"y": tf.matmul(x, root.weights)}, x=rows),
        "repeat": signature(lambda x, n: {"y": tf.tile(x, [n, 1])}, x=rows, n=([], tf.int32)),
        "echo": signature(lambda text: {"text": text}, text=strings),
        "mixed": signature(lambda x: {"y": tf.io.serialize_tensor(tf.nn.relu(tf.matmul(x, root.weights)))}, x=rows),
        "odd": signature(lambda x: {name: x + index for index, name in enumerate(odd_names)}, x=rows),
        "brain": signature(lambda x: {"y": x}, x=([None], tf.bfloat16)),
        "pairs": signature(lambda x: {"y": tf.reshape(x, [2, -1])}, x=([None], tf.float32)),
        "ragged": signature(lambda x: {"r": tf.RaggedTensor.from_row_splits(x, [0, 1, 2], validate=False)}, x=rows),
        "read": signature(lambda: {"text": tf.io.read_file(str(folder / "outside.txt"))}),
    }
    tf.saved_model.save(root, str(folder / "model"), signatures)
    return folder / "model"


@pytest.fixture
def graph(tmp_path):
    """A frozen graph: `sum` is `x + x * x`, and `exotic` needs two ops that do not exist."""
    floats = 'attr { key: "T" value { type: DT_FLOAT } }'
    vector = 'attr { key: "shape" value { shape { dim { size: -1 } } } }'
    placeholder = f'op: "Placeholder" attr {{ key: "dtype" value {{ type: DT_FLOAT }} }} {vector}'
    path = tmp_path / "graph.pbtxt"
    path.write_text(f"""
        node {{ name: "x" {placeholder} }}
        node {{ name: "other" {placeholder} }}
        node {{ name: "net/square" op: "Square" input: "x" {floats} }}
        node {{ name: "sum" op: "AddV2" input: ["x", "net/square"] {floats} }}
        node {{ name: "first" op: "Frobnicate" input: "other" {floats} }}
        node {{ name: "second" op: "Transmogrify" input: "first" {floats} }}
        node {{ name: "exotic" op: "Identity" input: "second" {floats} }}
        versions {{ producer: 1000 }}
    """)
    return path
