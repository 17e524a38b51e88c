"""Valid, truncated and mutated records are read as protobuf reads them, or left to it."""

from collections import Counter

import numpy as np
import pytest
import tensorflow as tf

from tensorlet.base import errors
from tensorlet.core import dtypes
from tensorlet.formats import messages
from tensorlet.ops.io.example_features import columns_of, parse, steps_of
from tensorlet.ops.io.example_wire import Irregular, scan_examples, scan_sequence_examples
from tensorlet.ops.text.bytestrings import strings
from tests.ops.io.test_examples import FIXED, TYPES, VARYING, example, examples, feature
from tests.ops.io.test_sequence_examples import DENSE_LISTS, sequence_example
from tests.ops.records import Generator
from tests.ops.texts import text


def request(*keys):
    return tuple(key.encode() for key in keys), tuple(dtypes.as_dtype(TYPES[key[0]]) for key in keys)


FEATURES, LISTS = request(*FIXED, *VARYING), request(*DENSE_LISTS, *VARYING)


def assert_equal(got, want):
    for got_part, want_part in zip(tf.nest.flatten(got), tf.nest.flatten(want), strict=True):
        np.testing.assert_array_equal(got_part, want_part, strict=True)


def check_examples(records):
    got = scan_examples(strings(records), FEATURES)
    assert_equal(got, columns_of([one.features.feature for one in parse(messages.Example, records)], *FEATURES))


def check_sequence_examples(records):
    got, parsed = scan_sequence_examples(strings(records), FEATURES, LISTS), parse(messages.SequenceExample, records)
    lists = [steps_of([one.feature_lists.feature_list for one in parsed], *wanted) for wanted in zip(*LISTS)]
    assert_equal(got, (columns_of([one.context.feature for one in parsed], *FEATURES), lists))


@pytest.mark.parametrize("longest", [1, 4, 100])
def test_ordinary_examples_are_read_without_protobuf(longest):
    large = example({"s": feature(text([b"x" * 70000])), "f_list": feature(np.ones(50000, np.float32))})
    check_examples([*examples(Generator("wire"), 30, longest), b"", example({}), large])


def test_ordinary_sequence_examples_are_read_without_protobuf():
    g = Generator("wire")
    only_lists = tf.train.SequenceExample.FromString(sequence_example(g))
    only_lists.ClearField("context")
    records = [*(sequence_example(g) for _ in range(20)), b"", only_lists.SerializeToString(), example({})]
    check_sequence_examples(records)


def damaged(rng, record):
    at = rng.integers(len(record))
    byte = bytes([rng.choice([0, 1, 0x0A, 0x12, 0x1A, 0x7F, 0x80, 0xFF, record[at] ^ 1, rng.integers(256)])])
    head, rest, run = record[:at], record[at + 1 :], rng.integers(1, 12)
    overlong = head + b"\xff" * run + record[at + run :]
    choices = [head, head + rest, head + byte + record[at:], head + record, overlong, *[head + byte + rest] * 5]
    return choices[rng.integers(len(choices))]


def fuzz(check, records, rng, count):
    outcomes = Counter()
    for _ in range(count):
        record = records[rng.integers(len(records))]
        try:
            check([damaged(rng, record), record])
            outcomes["read"] += 1
        except Irregular:
            outcomes["left"] += 1
        except errors.InvalidArgumentError as error:
            # Like TensorFlow, the routines do not look inside unwanted features, nor check that their keys are UTF-8.
            assert "Could not parse" in error.message
            outcomes["skipped"] += 1
    assert min(outcomes["read"], outcomes["left"]) > count // 10


def test_damaged_examples():
    g = Generator("damage")
    fuzz(check_examples, list(examples(g, 8)), g.rng, 1500)


def test_damaged_sequence_examples():
    g = Generator("damage")
    fuzz(check_sequence_examples, [sequence_example(g) for _ in range(8)], g.rng, 800)
