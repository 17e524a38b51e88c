import pytest
from tensorflow_text.python.ops import bert_tokenizer

import tensorlet
from tensorlet.core.raw import ops
from tests.ops.harness import suite
from tests.ops.records import case, record, rejects
from tests.ops.texts import WORDS
from tests.ops.tokenizing.inputs import SENTENCES, hostile

BERT, KEPT = bert_tokenizer._DELIM_REGEX_PATTERN, bert_tokenizer._KEEP_DELIM_NO_WHITESPACE_PATTERN
UNUSED = r"\[unused\d+\]|"
PATTERNS = [
    (BERT, KEPT),
    (BERT, BERT),
    (UNUSED + BERT, UNUSED + KEPT),
    (r"\s", ""),
    (r"[^a-z]+", r"\p{L}+|#"),
    (r"a|[a-i]+|\x{4E2D}", r"[a-e]+"),
    (r"[#e]+|[a-i]+", r"\pL"),
    (r"##|#|s", "##"),
    (r"^t|\bfox|\r?\n", ".*"),
    (r"e)(s", "e"),
    (r"(?i)th(e)?", "the"),
]


@record("RegexSplitWithOffsets")
def _(g):
    def splitting(x, delimiters, kept):
        return {"input": x, "delim_regex_pattern": delimiters, "keep_delim_regex_pattern": kept}

    valid, broken = hostile(g, broken=False), hostile(g)
    mild = broken[[not {0xE0, 0xED, 0xF0, 0xF4} & set(row) for row in broken]]
    for delimiters, kept in PATTERNS:
        for x in (valid[5:], mild, broken):
            yield case(**splitting(x, f"({delimiters})", f"({kept})"))
    for x in (WORDS, WORDS[:0]):
        yield case(**splitting(x, "( )", ""))
    yield case(**splitting(SENTENCES, " ", ""))
    yield rejects(**splitting(SENTENCES, "(", ""))
    yield rejects(**splitting(SENTENCES, "( )", "["))


def test_an_empty_match_is_refused():
    with pytest.raises(tensorlet.errors.InvalidArgumentError, match="must not match an empty string"):
        ops.RegexSplitWithOffsets(SENTENCES, "(x*)", "")


test_op = suite(__name__)
