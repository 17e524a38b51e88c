from itertools import product

import numpy as np
import pytest
import tensorflow as tf
from sentencepiece.sentencepiece_model_pb2 import ModelProto

import tensorlet
from tensorlet.core.raw import ops
from tests.ops.harness import suite
from tests.ops.records import record, scenario
from tests.ops.texts import splits, text
from tests.ops.tokenizing.inputs import SENTENCES, hostile, node, sentence_piece_model, sentence_piece_models, wordlike

FLAGS = list(product([False, True], repeat=3))
TYPES = [(tf.int32, tf.int64), (tf.string, tf.int32)]


def with_each_model(steps):
    for model in sentence_piece_models():
        yield scenario(lambda model=model: steps(*node("SentencepieceOp", model=model)))


@record("SentencepieceOp", "SentencepieceVocabSizeOp")
def _(g):
    def size(**attrs):
        return node("SentencepieceVocabSizeOp", *node("SentencepieceOp", **attrs))

    first, second = list(sentence_piece_models())[1:]
    yield scenario(lambda: [size(model=first, shared_name="one"), size(model=second, shared_name="one")])
    yield scenario(lambda: [size(model=first, use_node_name_sharing=True), size(model=second)])
    yield scenario(lambda: [size(model="")], fails=True)


@record("SentencepieceTokenizeOp", "SentencepieceTokenizeWithOffsetsOp")
def _(g):
    x = np.concatenate([wordlike(g), hostile(g)])

    def tokenized(handle):
        for values, rows in TYPES:
            yield node(g.op, handle, x, 0, 1.0, *FLAGS[0], out_type=values, Tsplits=rows)
            yield node(g.op, handle, x[:0], 0, 1.0, *FLAGS[0], out_type=values, Tsplits=rows)
            for flags in FLAGS[1::2]:
                yield node(g.op, handle, SENTENCES, 1, 1.0, *flags, out_type=values, Tsplits=rows)

    def best(count):
        (handle,) = node("SentencepieceOp", model=sentence_piece_model())
        return [node(g.op, handle, x[:2], count, 1.0, *FLAGS[6], out_type=t, return_nbest=True) for t, _ in TYPES]

    yield from with_each_model(tokenized)
    yield scenario(lambda: best(2))
    yield scenario(lambda: best(0)[:1], fails=True)


@record("SentencepieceDetokenizeOp")
def _(g):
    ids, x = g.array(400, np.int32, 0, 100), hostile(g, broken=False)

    def detokenized(handle):
        pieces, rows = node("SentencepieceTokenizeOp", handle, x, 0, 1.0, *FLAGS[0], out_type=tf.string)
        for flags in (FLAGS[0], FLAGS[-1]):
            yield node(g.op, handle, ids, splits(0, *[1, 2, 7] * 40, dtype=np.int32), *flags)
            yield node(g.op, handle, pieces, rows, *flags)

    yield from with_each_model(detokenized)


@record("SentencepieceIdToStringOp")
def _(g):
    yield from with_each_model(lambda handle: [node(g.op, handle, np.arange(90, dtype=np.int32))])


@record("SentencepieceStringToIdOp")
def _(g):
    pieces = text(["\u2581the", "e", "<s>", "<0x41>", "", "no such", b"\xff", "中"])
    yield from with_each_model(lambda handle: [node(g.op, handle, pieces)])


def test_samples_differ_and_spell_the_text():
    handle, x = ops.SentencepieceOp(model=sentence_piece_model()), SENTENCES[:1].repeat(30)
    ids, rows = ops.SentencepieceTokenizeOp(handle, x, [-1, 5, 0] * 10, 0.1, *FLAGS[0])
    assert len(set(np.diff(rows.numpy()))) > 1
    assert ops.SentencepieceDetokenizeOp(handle, ids, rows, *FLAGS[0]).numpy().tolist() == x.tolist()


def test_bad_models_and_ids_are_named():
    with pytest.raises(tensorlet.errors.InvalidArgumentError, match="SentencePiece model 'words' is damaged"):
        ops.SentencepieceOp(model=sentence_piece_model()[:900], shared_name="words")
    parsed = ModelProto.FromString(sentence_piece_model())
    table = parsed.normalizer_spec.precompiled_charsmap
    for damaged in (table[:4] + b"\0\xfe\xff\x7f" + table[8:], table[:-2000] + b"\0", table[:900]):
        parsed.normalizer_spec.precompiled_charsmap = damaged
        with pytest.raises(tensorlet.errors.InvalidArgumentError, match="SentencePiece model 'words' is damaged"):
            ops.SentencepieceOp(model=parsed.SerializeToString(), shared_name="words")
    with pytest.raises(tensorlet.errors.OutOfRangeError, match="The id 9000 is not in"):
        ops.SentencepieceIdToStringOp(ops.SentencepieceOp(model=sentence_piece_model()), [9000])


test_op = suite(__name__)
