import numpy as np
import pytest
import tensorflow as tf

from tensorlet.base import errors
from tensorlet.core.raw import ops
from tests.ops.harness import suite
from tests.ops.records import record, scenario
from tests.ops.texts import text
from tests.ops.tokenizing.inputs import PIECES, hostile, node, table, wordlike

USUAL = {"suffix_indicator": "##", "max_bytes_per_word": 100, "use_unknown_token": True, "unknown_token": "[UNK]"}
SETTINGS = [
    {},
    {"output_row_partition_type": "row_splits", "max_bytes_per_word": 6, "unknown_token": "?\0"},
    {"use_unknown_token": False, "max_bytes_per_word": 6},
    {"split_unknown_characters": True, "max_chars_per_token": 2},
    {"split_unknown_characters": True, "use_unknown_token": False},
    {"suffix_indicator": ""},
    {"suffix_indicator": "@@", "split_unknown_characters": True},
]


@record("WordpieceTokenizeWithOffsets")
def _(g):
    words = text([word for row in (*wordlike(g), *hostile(g)) for word in row.split(b" ")])

    def cut(x, vocabulary, **attrs):
        return node(g.op, x, vocabulary.resource_handle, **USUAL | attrs)

    def fixed(x, settings):
        vocabulary = table([piece.encode() for piece in PIECES] + [b"\xe2\x82", b"\xe4", b"##\xff", b"##", b""])
        return [vocabulary.initializer, *(cut(x, vocabulary, **attrs) for attrs in settings)]

    def changing():
        vocabulary = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
        pieces = cut(words, vocabulary)
        values = np.arange(len(PIECES)) % 5 - 1
        return [
            pieces,
            vocabulary.insert(PIECES, values),
            pieces,
            vocabulary.remove(tf.constant(["the", "##e"])),
            pieces,
        ]

    def with_long_pieces():
        many = [f"{number**7:x}" for number in range(300)]
        vocabulary = table(many)
        return [vocabulary.initializer, cut(text(many[::-1]), vocabulary)]

    yield scenario(lambda: fixed(words, SETTINGS))
    yield scenario(lambda: fixed(words[:12], SETTINGS[:2]))
    yield scenario(lambda: fixed(words[:0], SETTINGS[:2]))
    yield scenario(changing)
    yield scenario(with_long_pieces)
    yield scenario(lambda: [cut(words, table())], fails=True)


@pytest.mark.parametrize("content", ["", "a\n\nb", "a\nb\na"])
def test_a_damaged_vocabulary_is_named(content, tmp_path):
    (path := tmp_path / "pieces.txt").write_text(content)
    handle = ops.AnonymousHashTable(key_dtype="string", value_dtype="int64")
    with pytest.raises(errors.OpError, match=r"pieces\.txt"):
        ops.InitializeTableFromTextFileV2(handle, str(path), key_index=-2, value_index=-1)


test_op = suite(__name__)
