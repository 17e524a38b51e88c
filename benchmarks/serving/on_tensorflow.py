"""`tensorlet serve` with TensorFlow in place of Tensorlet's runtime. Everything else is the same."""

import os
import sys
from functools import partial

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"

import tensorflow

from tensorlet.cli import main
from tensorlet.core import dtypes
from tensorlet.formats import messages
from tensorlet.formats.reading import read_message
from tensorlet.serving import engine, workers


def open_model(path: str, tags: list[str], any_kind: bool) -> engine.OpenedModel:
    model = tensorflow.saved_model.load(path, tags)
    definitions = read_message(f"{path}/saved_model.pb", messages.SavedModel).meta_graphs[0].signature_def

    def run(name: str, inputs: engine.Named) -> engine.Named:
        outputs = model.signatures[name](**{key: tensorflow.constant(array) for key, array in inputs.items()})
        return {key: tensor.numpy() for key, tensor in outputs.items()}

    types = {
        name: {k: dtypes.as_dtype(v.dtype) for k, v in definitions[name].inputs.items()} for name in model.signatures
    }
    return engine.OpenedModel(
        definitions, {name: engine.SignatureRunner(partial(run, name), types[name]) for name in types}
    )


if __name__ == "__main__":
    workers.serve = partial(workers.serve, opener=open_model)
    main(["serve", *sys.argv[1:]])
