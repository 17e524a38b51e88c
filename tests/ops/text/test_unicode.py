import numpy as np

from tests.ops.harness import suite
from tests.ops.records import case, record, rejects
from tests.ops.texts import SHAPED, WORDS, random_texts, splits, text

OUTPUTS = ("UTF-8", "UTF-16-BE", "UTF-32-BE")
POLICIES = [
    {},
    {"errors": "ignore"},
    {"replacement_char": 0x1F600, "replace_control_characters": True},
    {"errors": "ignore", "replace_control_characters": True},
]
SINGLE_BYTE = [
    "US-ASCII",
    "latin1",
    *(f"ISO-8859-{n}" for n in (*range(1, 10), 13, 15)),
    *(f"windows-125{n}" for n in range(3)),
]


def inputs(g):
    for x in SHAPED:
        yield x, "UTF-8"
    pieces = [bytes([code]) for code in b"a\x01\x80\xbf\xc0\xc3\xe0\xed\xa0\xef\xbd\xf0\x90\xf4\xff"]
    yield random_texts(g.rng, 200, 6, pieces), "utf8"
    for name, codec in (("UTF-16-BE", "utf-16-be"), ("UTF-16LE", "utf-16-le"), ("UTF-32-BE", "utf-32-be")):
        good = [word.encode(codec, "surrogatepass") for word in ("", "aé😀\x01", "\ufeffb", "\ud800a", "a\udc00")]
        yield text([*good, good[1][:-1]]), name
    for name in ("UTF-16", "UTF-32"):
        for word, order in (("\ufeff😀a", "-le"), ("\ufeffa😀", "-be"), ("a", "-be"), ("", "-be")):
            yield text([word.encode(name + order)]), name
    for name in SINGLE_BYTE:
        yield text([bytes(range(256))]), name


@record("UnicodeDecode", "UnicodeDecodeWithOffsets")
def _(g):
    for x, encoding in inputs(g):
        for policy in POLICIES:
            yield case(input=x, input_encoding=encoding, **policy)
    yield case(
        input=WORDS[:5], input_encoding="UTF-8", errors="strict", replace_control_characters=True, Tsplits=np.int32
    )
    yield rejects(input=WORDS, input_encoding="UTF-8", errors="strict")
    yield rejects(input=WORDS, input_encoding="bogus")
    yield rejects(input=WORDS, input_encoding="UTF-8", replacement_char=0x110000)


@record("UnicodeTranscode")
def _(g):
    for x, encoding in inputs(g):
        for policy, output in zip(POLICIES, OUTPUTS * 2):
            yield case(input=x, input_encoding=encoding, output_encoding=output, **policy)
    strict = {"input_encoding": "UTF-8", "output_encoding": "UTF-8", "errors": "strict"}
    yield case(input=WORDS[:5], **strict)
    yield rejects(input=WORDS[:5], replace_control_characters=True, **strict)
    yield rejects(input=WORDS, **strict)


@record("UnicodeEncode")
def _(g):
    codes = np.int32([97, 0, 0xE9, 0x65E5, 0x1F600, 0xD800, 0xFFFE, 0x110000, -1])
    for output in OUTPUTS:
        for policy in ({}, {"errors": "ignore"}, {"replacement_char": 63}):
            for dtype in g.dtypes("Tsplits"):
                yield case(
                    input_values=codes, input_splits=splits(2, 0, 4, 3, dtype=dtype), output_encoding=output, **policy
                )
        yield case(input_values=codes[:0], input_splits=splits(), output_encoding=output)
        yield case(input_values=np.tile(codes, 30), input_splits=np.arange(271), output_encoding=output)
    yield rejects(input_values=codes, input_splits=splits(9), output_encoding="UTF-8", errors="strict")
    yield rejects(input_values=codes, input_splits=splits(8), output_encoding="UTF-8")


test_op = suite(__name__)
