"""Hostile text, and small vocabularies. Importing this registers TensorFlow Text's ops with TensorFlow."""

# ruff: noqa: RUF001
import io
import os
from functools import cache

import numpy as np
import sentencepiece
import tensorflow as tf
import tensorflow_text
from tensorflow.python.framework import op_def_library

from tensorlet.core.signatures import signature
from tests.ops.texts import random_texts, text

ROWS = int(os.environ.get("HOSTILE_TEXTS", "150"))
SENTENCES = text(
    [
        "The quick brown fox isn't jumping over the lazy dog's kennel, is it?",
        "  Unaffable tokenizers (mostly!) re-read  naïve CAFÉ menus… twice.\r\n",
        "",
        "日本語のテキスト。中文，标点！ 한국어 문장 ΟΔΥΣΣΕΎΣ Straße İstanbul",
        "[unused7] ## ##ing #  a##b [UNK] " + "long" * 30,
        " ",
        'U.S.A. is big. (Really?!) She said :-) "no"... Then O.O. left',
    ]
)
PLAIN = [*"aaabeeinorsstthAEI1.,'#-()!?   ", "the", "ing", "un", "##", "able", "fox"]
SPACES = [*"\t\n\r\x0b\x1c\x85\xa0\u1680\u2003\u2028\u3000\u200b\ufeff"]
MARKS = [*"\u0301\u0323\u0308\u0334\u0345\u0338\u0344\u093c\u0f73\u3099\uff9e\u0cd5\u09be\u200d\u00ad\ufe0f\U000e0041"]
LETTERS = [
    *"éÅ\u212bßẞİıǅΣςᾳﬁ½㍿ｶＡ\u0958\u09c7\u0cc6\ufdfa\u1100\u1161\u11a8가각ㄱ中文\uf900かЖאع😀\U0002a6d6\U0001d400"
]
RARE = [*"\0\x01\x11\x7f。，…¿«»）\u2581\ufffd\uffff\ue000\u0378\U0010ffff\U0001e030\ua7cb\U00010d50\U000105c9"]
BROKEN = [b"\xff", b"\x80", b"\xc3", b"\xc0\xaf", b"\xe2\x82", b"\xed\xa0\x80", b"\xf0\x9f\x98", b"\xf4\x90\x80\x80"]


def hostile(g, broken=True, parts=(*PLAIN, *PLAIN, *SPACES, *MARKS, *LETTERS, *RARE)):
    """Set HOSTILE_TEXTS for more of them."""
    alphabet = [part.encode() for part in parts] + BROKEN * broken
    return np.concatenate([SENTENCES, random_texts(g.rng, ROWS, 14, alphabet)])


def wordlike(g):
    """Most of these can be cut into `PIECES`."""
    return hostile(g, False, [*PLAIN * 4, *"é中。\u3000\0ß"])


PIECES = [
    *["[PAD]", "[UNK]", "the", "fox", "un", "unable", "rest", "a", "e", "i", "t", "th", "é", "中", ".", ",", "#", "'"],
    *["##" + piece for piece in ["a", "able", "ab", "e", "ing", "in", "s", "t", "th", "the", "o", "r", "é", "#", "n"]],
    *["[unused7]", "cafe", "。", "😀", "s", "##.", "quick"],
]


def node(op, *inputs, **attrs):
    """The outputs of a new node of TensorFlow Text's."""
    arguments = signature(op).inputs
    defaults = dict.fromkeys(signature(op).defaults.keys() - {arg.type_attr for arg in arguments})
    given = defaults | {arg.name: value for arg, value in zip(arguments, inputs)} | attrs
    return list(op_def_library._apply_op_helper(op, None, **given)[2].outputs)


def table(pieces=PIECES):
    entries = tf.lookup.KeyValueTensorInitializer(pieces, np.arange(len(pieces)))
    return tf.compat.v1.lookup.StaticHashTable(entries, -1)


def as_tensor(model):
    return np.frombuffer(model, np.uint8)


@cache
def wordpiece_model(splits_words=True, marker="##", most_bytes=100, pieces=tuple(PIECES), detokenizes=True):
    build = tensorflow_text.build_fast_wordpiece_model
    return as_tensor(build(list(pieces), most_bytes, marker, "[UNK]", not splits_words, detokenizes))


@cache
def sentence_piece_model(**options):
    written = io.BytesIO()
    lines = [line.decode() for line in SENTENCES if line.strip()] + PIECES[2:18] * 2
    settings = {"vocab_size": 140, "hard_vocab_limit": False, "minloglevel": 2, "num_threads": 1} | options
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(lines), model_writer=written, **settings)
    return written.getvalue()


def sentence_piece_models():
    yield sentence_piece_model()
    yield sentence_piece_model(model_type="bpe", normalization_rule_name="identity", add_dummy_prefix=False)
    yield sentence_piece_model(
        normalization_rule_name="identity",
        byte_fallback=True,
        vocab_size=400,
        remove_extra_whitespaces=False,
        user_defined_symbols="##,in",
    )
