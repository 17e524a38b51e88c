"""A routine's native code agrees with its source in Python, and whole tokenizers agree with TensorFlow."""

import pickle
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_text as text

import tensorlet
from tensorlet.base import settings
from tensorlet.compiler.routines import NativeRoutine
from tests.ops.harness import as_call, assert_same, run_kernel
from tests.ops.records import Generator, case
from tests.ops.tokenizing.inputs import PIECES, hostile, sentence_piece_model, wordlike
from tools.list_ops import records

WITH_ROUTINES = {
    "FastBertNormalize": "rewrite_characters",
    "FastWordpieceTokenizeWithOffsets": "cut_texts",
    "PhraseTokenize": "split_at_spaces longest_phrases",
    "RegexSplitWithOffsets": "split_at_classes",
    "SplitMergeTokenizeWithOffsets": "split_by_labels",
    "TFText>FastSentencepieceTokenize": "rewrite_longest likeliest_pieces",
    "TFText>Utf8Binarize": "first_characters",
}


@pytest.fixture
def accepted(monkeypatch):
    names, run = set(), NativeRoutine.run

    def watched(routine, *arguments):
        if (result := run(routine, *arguments)) is not None:
            names.add(routine.source.__name__)
        return result

    monkeypatch.setattr(NativeRoutine, "run", watched)
    return names


@pytest.mark.parametrize("op", WITH_ROUTINES)
def test_with_and_without_native_code(op, accepted):
    for one in records()[op].cases():
        if not one.fails:
            call, _ = as_call(op, one)
            with mock.patch.object(settings, "compile", False):
                plain = run_kernel(call)
            assert_same(run_kernel(call), plain, case(), str(call))
    assert accepted >= set(WITH_ROUTINES[op].split())


class Tokenizers(tf.Module):
    def __init__(self, vocabulary):
        self.bert = text.BertTokenizer(vocabulary, lower_case=True, preserve_unused_token=True)
        self.fast = text.FastBertTokenizer(PIECES, lower_case_nfd_strip_accents=True)
        self.pieces = text.SentencepieceTokenizer(sentence_piece_model(), add_eos=True)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def serve(self, x):
        ids, pieces = self.bert.tokenize(x).merge_dims(1, 2), self.pieces.tokenize(x)
        trimmed = text.RoundRobinTrimmer(9).trim([ids, tf.cast(pieces, tf.int64)])
        normal, offsets = text.normalize_utf8_with_offsets_map(x)
        words = text.WhitespaceTokenizer().tokenize_with_offsets(x)
        results = [
            self.bert.tokenize_with_offsets(x),
            self.fast.tokenize_with_offsets(x),
            self.pieces.detokenize(pieces),
            text.pad_model_inputs(text.combine_segments(trimmed, 101, 102)[0], 16),
            text.find_source_offsets(offsets, tf.cast(tf.strings.length(normal)[:, None] // 2, tf.int64)),
            text.ngrams(words[0], 2, reduction_type=text.Reduction.STRING_JOIN),
            text.UnicodeScriptTokenizer().tokenize_with_offsets(tf.strings.regex_replace(x, r"[^\x00-\x{9fff}]", "")),
            text.StateBasedSentenceBreaker().break_sentences_with_offsets(x),
        ]
        return {f"y{n}": y for n, y in enumerate(tf.nest.flatten(results, expand_composites=True))}


def test_a_saved_model_of_tokenizers(tmp_path, accepted):
    (vocabulary := tmp_path / "pieces.txt").write_text("\n".join(PIECES), "utf-8")
    original, g = Tokenizers(str(vocabulary)), Generator("saved")
    tf.saved_model.save(original, tmp_path / "model", original.serve)
    model = tensorlet.saved_model.load(tmp_path / "model")
    for each, x in [
        (model, hostile(g, False)),
        (model, wordlike(g)[5:]),
        (pickle.loads(pickle.dumps(model)), hostile(g, False)[:2]),
    ]:
        got = each.signatures["serving_default"](x)
        for name, want in original.serve(x).items():
            np.testing.assert_array_equal(got[name].numpy(), want.numpy(), name, strict=True)
    assert accepted >= {"cut_words", "split_at_classes"}
