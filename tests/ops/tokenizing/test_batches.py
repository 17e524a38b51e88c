"""A routine's native code agrees with its source in Python, and whole tokenizers agree with TensorFlow."""

import pickle
from functools import partial
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_text as text

import tensorlet
from tensorlet.base import settings
from tensorlet.compiler.routines import SMALLEST_BATCH, NativeRoutine
from tensorlet.runtime.plan.regions import Region
from tests.ops.harness import as_call, assert_same, run_kernel
from tests.ops.records import Generator, case
from tests.ops.tokenizing.inputs import PIECES, hostile, sentence_piece_model, wordlike
from tools.list_ops import records

WITH_ROUTINES = {
    "FastBertNormalize": "rewrite_characters",
    "TFText>RoundRobinTrim": "share_out",
    "FastWordpieceTokenizeWithOffsets": "cut_texts",
    "PhraseTokenize": "split_at_spaces longest_phrases",
    "RegexSplitWithOffsets": "split_at_classes",
    "SplitMergeTokenizeWithOffsets": "split_by_labels",
    "TFText>FastSentencepieceTokenize": "rewrite_longest likeliest_pieces",
    "TFText>Utf8Binarize": "first_characters",
}


@pytest.fixture
def accepted(monkeypatch):
    """The routines that gave an answer. Each is used, however small the batch."""
    names, loaded = set(), NativeRoutine._loaded

    def watched(routine, *arguments):
        if (result := loaded(routine, SMALLEST_BATCH)(*arguments)) is not None:
            names.add(routine.source.__name__)
        return result

    monkeypatch.setattr(NativeRoutine, "_loaded", lambda routine, size: partial(watched, routine))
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
        self.bert = text.BertTokenizer(vocabulary, lower_case=True)
        self.fast = text.FastBertTokenizer(PIECES, lower_case_nfd_strip_accents=True)
        self.pieces = text.SentencepieceTokenizer(sentence_piece_model(), add_eos=True)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def serve(self, x):
        pieces = self.pieces.tokenize(x)
        normal, offsets = text.normalize_utf8_with_offsets_map(x)
        words = text.WhitespaceTokenizer().tokenize_with_offsets(x)
        results = [
            self.bert.tokenize_with_offsets(x),
            self.fast.tokenize_with_offsets(x),
            self.pieces.detokenize(pieces),
            text.find_source_offsets(offsets, tf.cast(tf.strings.length(normal)[:, None] // 2, tf.int64)),
            text.ngrams(words[0], 2, reduction_type=text.Reduction.STRING_JOIN),
            text.UnicodeScriptTokenizer().tokenize_with_offsets(tf.strings.regex_replace(x, r"[^\x00-\x{9fff}]", "")),
            text.StateBasedSentenceBreaker().break_sentences_with_offsets(x),
        ]
        return {f"y{n}": y for n, y in enumerate(tf.nest.flatten(results, expand_composites=True))}


@pytest.fixture
def vocabulary(tmp_path):
    (path := tmp_path / "pieces.txt").write_text("\n".join(PIECES), "utf-8")
    return str(path)


def test_a_saved_model_of_tokenizers(tmp_path, vocabulary):
    original, g = Tokenizers(vocabulary), Generator("saved")
    tf.saved_model.save(original, tmp_path / "model", original.serve)
    model = tensorlet.saved_model.load(tmp_path / "model")
    for each, x, compiles in [
        (model, hostile(g, False), True),
        (pickle.loads(pickle.dumps(model)), wordlike(g), False),
    ]:
        with mock.patch.object(settings, "compile", compiles):
            got = each.signatures["serving_default"](x)
        for name, want in original.serve.python_function(tf.constant(x)).items():
            np.testing.assert_array_equal(got[name].numpy(), want.numpy(), name, strict=True)


class Bert(tf.Module):
    def __init__(self, vocabulary):
        self.tokenizer = text.BertTokenizer(vocabulary, lower_case=True, preserve_unused_token=True)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def serve(self, x):
        ids = self.tokenizer.tokenize(x).merge_dims(1, 2)
        return {"ids": text.combine_segments(text.RoundRobinTrimmer(9).trim([ids]), 101, 102)[0].to_tensor()}


def test_berts_preprocessing_is_one_program_also_beyond_ascii(tmp_path, vocabulary, monkeypatch):
    original, done, deliver = Bert(vocabulary), [], Region.deliver
    tf.saved_model.save(original, tmp_path / "model", original.serve)
    serve = tensorlet.saved_model.load(tmp_path / "model").signatures["serving_default"]

    def watched(region, slots, inputs, outputs):
        done.append({each.op for each in region.instructions if outputs is not None})
        deliver(region, slots, inputs, outputs)

    monkeypatch.setattr(Region, "deliver", watched)
    texts = hostile(Generator("bert"), False)
    for x, is_native in [(texts[5:], True), (texts[8:40], True), (texts[:5], False)]:  # one has "[unused7]"
        done.clear()
        np.testing.assert_array_equal(serve(x)["ids"].numpy(), original.serve(x)["ids"].numpy(), strict=True)
        assert any(ops >= {"StaticRegexReplace", "RaggedTensorToTensor"} for ops in done) == is_native
