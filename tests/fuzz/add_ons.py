"""Seeds whose vocabulary, tokenizer, forest or descriptors are then damaged. It needs TensorFlow Text."""

import tempfile
from pathlib import Path

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.signatures import as_text, signature
from tests.fuzz.seeds import EMBEDDED, Seed, add_constant, add_node, new_graph
from tests.ops.forests import test_inference as forests
from tests.ops.io import test_protos as protos
from tests.ops.records import Generator
from tests.ops.texts import splits, text
from tests.ops.tokenizing import inputs, test_fast_sentence_pieces, test_fast_wordpieces, test_phrases

FOLDER = "model/"
"""Where a trial puts a model's files."""


class Builder:
    def __init__(self):
        self.graph, self.calls = new_graph(), []

    def op(self, op, *operands, **attrs):
        """An operand is the name of a tensor, or a value. Each op that gives no handle is also a call."""
        name, names = f"op{len(self.graph.node)}", []
        for operand in operands:
            names.append(operand if isinstance(operand, str) else f"{name}_{len(names)}")
            if not isinstance(operand, str):
                add_constant(self.graph, names[-1], operand)
        add_node(self.graph, name, op, names, **attrs)
        if all(output.type is not dtypes.resource for output in signature(op).outputs):
            self.calls.append(([name], {}))
        return name

    def model(self, content):
        return add_constant(self.graph, EMBEDDED, content).name

    def seed(self, name, files=()):
        return Seed(name, "add_on", {"model.pb": self.graph.SerializeToString(), **dict(files)}, self.calls)


def of_forests():
    for name, recorded in forests.forests().items():
        b = Builder()
        handle = b.op("SimpleMLCreateModelResource", shared_name="forest")
        b.op("SimpleMLLoadModelFromPathWithHandle", handle, text(FOLDER))
        b.op(
            "SimpleMLInferenceOpWithHandle", *forests.inputs_of(name), handle, dense_output_dim=len(recorded["labels"])
        )
        b.op("SimpleMLInferenceLeafIndexOpWithHandle", *forests.inputs_of(name), handle)
        yield b.seed(f"forest {name}", forests.files_of(name))


def of_descriptors():
    b, fields = Builder(), protos.every_field(0) | protos.OTHERS | {"pair": "string"}
    data = text([message.SerializeToString() for message in protos.messages(Generator("seeds"), "proto2")])
    names = {"field_names": tuple(fields), "output_types": tuple(map(dtypes.as_dtype, fields.values()))}
    for sanitize in (False, True):
        b.op(
            "DecodeProtoV2",
            data,
            message_type="test.All",
            descriptor_source=FOLDER + "all.pb",
            sanitize=sanitize,
            **names,
        )
    return b.seed("descriptors", {"all.pb": protos.descriptors().SerializeToString()})


def of_vocabulary(x):
    b = Builder()
    table = b.op("HashTableV2", key_dtype=dtypes.string, value_dtype=dtypes.int64, shared_name="pieces")
    b.op("InitializeTableFromTextFileV2", table, text(FOLDER + "pieces.txt"), key_index=-2, value_index=-1)
    rules = {"suffix_indicator": "##", "max_bytes_per_word": 100, "use_unknown_token": True, "unknown_token": "?"}
    b.op("WordpieceTokenizeWithOffsets", text(b" ".join(x).split()), table, **rules)
    return b.seed("vocabulary", {"pieces.txt": "\n".join(inputs.PIECES).encode()})


def of_tokenizers(x):
    ids, options = (np.arange(12, dtype=np.int32), splits(5, 7)), (np.int32(0), np.float32(1), *np.ones(3, bool))
    with tempfile.TemporaryDirectory() as folder:
        (rules := Path(folder, "rules.tsv")).write_text("41\t61\nE9\t65\n65 301\t65\n9\t20\n")
        models = [*list(inputs.sentence_piece_models())[1:], inputs.sentence_piece_model(normalization_rule_tsv=rules)]
    for model in models:
        b = Builder()
        handle = b.op("SentencepieceOp", model=as_text(model), shared_name="pieces")
        b.op("SentencepieceTokenizeWithOffsetsOp", handle, x, *options, out_type=dtypes.string)
        b.op("SentencepieceDetokenizeOp", handle, *ids, *options[2:])
        yield b.seed("sentence pieces")
    converter, words = test_fast_sentence_pieces.converter, text(b" ".join(x).split())
    for op, model, before, after in [
        ("FastBertNormalize", test_fast_wordpieces.normalizer(False), [x], []),
        ("FastWordpieceTokenizeWithOffsets", inputs.wordpiece_model(), [x], []),
        ("FastWordpieceTokenizeWithOffsets", inputs.wordpiece_model(False), [words], []),
        ("TFText>FastWordpieceDetokenize", inputs.wordpiece_model(False), ids, []),
        ("PhraseTokenize", test_phrases.model(True), [x], []),
        ("TFText>PhraseDetokenize", test_phrases.model(True), ids, []),
        ("TFText>FastSentencepieceTokenize", converter.convert_sentencepiece_model(models[-1]), [], [x, *options]),
        ("TFText>FastSentencepieceDetokenize", converter.convert_sentencepiece_model_for_decoder(models[-1]), [], ids),
    ]:
        b = Builder()
        b.op(op, *before, b.model(inputs.as_tensor(model)), *after)
        yield b.seed(op)


def seeds():
    x = inputs.wordlike(Generator("seeds"))[:60]
    return [*of_forests(), *[of_descriptors()] * 4, of_vocabulary(x), *of_tokenizers(x)]
