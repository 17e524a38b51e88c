from tests.ops.harness import suite
from tests.ops.records import case, record, rejects
from tests.ops.texts import SHAPED, WORDS, random_texts, text

PUNCTUATION = r'[!"#$%&()\*\+,-\./:;<=>?@\[\\\]^_`{|}~\']'
PATTERNS = [
    *(PUNCTUATION, "<br />", "a", r"\.", r"\s+", r"\W", "[^a-z ]+", r"(\p{P})", r"\pL+", "[]a]", "[^]a]", "é|b"),
    *(
        "[[:upper:]]",
        "[!-[:x:]]",
        "[é日]",
        "([ab]+)",
        "a|b+",
        "a+?",
        "",
        "b*",
        "^",
        "$",
        r"\b",
        "^a|b$",
        "(?i)A.",
        "(a)|(b)",
        ".*",
        "[a]b",
    ),
]
ALPHABET = [
    piece.encode() for piece in ("a", "b", "A", " ", "\n", ".", "]", "\\", "\0", "<br />", "é", "日", "¿", "😀")
]


def batches(g):
    yield random_texts(g.rng, 30, 6, ALPHABET[:10])
    yield random_texts(g.rng, 30, 6, ALPHABET)
    yield random_texts(g.rng, 30, 6, [*ALPHABET, b"\x80", b"\xe2\x82"])
    yield WORDS


@record("RegexReplace", "StaticRegexReplace")
def _(g):
    for x in batches(g):
        for pattern in PATTERNS:
            for rewrite in ("", " ", r"<\0\\é>", r" \1", r"x\ny") if "Static" in g.op else ("-",):
                yield case(input=x, pattern=pattern, rewrite=rewrite)
            yield case(input=x, pattern=pattern, rewrite=r"[\0]", replace_global=False)
    for x in SHAPED:
        yield case(input=x, pattern="[a-z]", rewrite="")
    yield rejects(input=WORDS, pattern="(", rewrite="")
    yield rejects(input=WORDS, pattern="(?=a)", rewrite="")


@record("RegexFullMatch", "StaticRegexFullMatch")
def _(g):
    for x in [*batches(g), *SHAPED]:
        for pattern in PATTERNS:
            yield case(input=x, pattern=pattern)
    yield case(input=text(["a" * 5000]), pattern="(a+)+b")
    yield rejects(input=WORDS, pattern="[")


test_op = suite(__name__)
