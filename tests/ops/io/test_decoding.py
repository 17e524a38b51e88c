import base64
import gzip
import zlib

import numpy as np
import pytest
import tensorflow as tf

from tensorlet.base import errors
from tensorlet.ops.io import decoding
from tests.ops.harness import suite
from tests.ops.records import case, record, rejects
from tests.ops.texts import SHAPED, WORDS, random_texts, text


@record("DecodeCSV")
def _(g):
    defaults = [np.float32([1.5]), np.float64(2), np.int32([3]), np.int64([4]), text(["none"])]
    plain = ["1,2.5,3,4,five", ",,,,", " 1e3 ,nan,-3,+4, é\0", "NA,1,NA,1,NA"]
    one_line = [*plain, '"1","",3,4,"a,""b"""', '1,2,3,4,"\r"']
    quoted = ['"1","",3,4,"a,""b""\n"', "\r\n1,2,3,4,x", '1,2,3,4,""']
    for records in (
        text(plain),
        text(plain).reshape(2, 2),
        text(plain[0]),
        text([]),
        text(plain + quoted),
        text(one_line),
    ):
        yield case(records=records, record_defaults=defaults, na_value="NA")
        yield case(records=records, record_defaults=defaults[2::2], na_value="NA", select_cols=[2, 4])
    two = [text(["x"]), text([])]
    yield case(records=text(['"a]b"', "]c"]), record_defaults=two, field_delim="]", use_quote_delim=False)
    yield case(records=text(['a"]b', "\n]c"]), record_defaults=two, field_delim="]", use_quote_delim=False)
    yield case(records=text(["a,b,c", "d,e"]), record_defaults=two, select_cols=[0, 1])
    for bad in ("a", "a,b,c", "a,", "", 'a"b,c', '"a"b,c', 'a,"b', "a,b\n"):
        yield rejects(records=text(["a,b", bad]), record_defaults=two)
    yield rejects(records=text(["1.5"]), record_defaults=[np.int32([0])])
    yield rejects(records=text(["1"]), record_defaults=[np.int32([0, 1])])
    yield rejects(records=text(["a,b"]), record_defaults=two, select_cols=[1, 0])
    yield rejects(records=text(["a,b"]), record_defaults=two, field_delim=",,")


@record("DecodeRaw")
def _(g):
    for dtype in g.dtypes("out_type"):
        data = text([[g.array(3, dtype).tobytes()] for _ in range(2)])
        yield case(bytes=data, out_type=dtype)
        yield case(bytes=data[0, 0], out_type=dtype, little_endian=False)
    yield case(bytes=text([]), out_type=np.int32)
    yield case(bytes=text(["", ""]), out_type=np.int32)
    yield rejects(bytes=text(["abc"]), out_type=np.int16)
    yield rejects(bytes=text(["ab", "abcd"]), out_type=np.int16)


@record("DecodePaddedRaw")
def _(g):
    for dtype in g.dtypes("out_type"):
        for little_endian in (True, False):
            yield case(input_bytes=WORDS, fixed_length=8, out_type=dtype, little_endian=little_endian)
    for x in SHAPED:
        yield case(input_bytes=x, fixed_length=3, out_type=np.uint8)
    yield rejects(input_bytes=WORDS, fixed_length=3, out_type=np.int16)
    yield rejects(input_bytes=WORDS, fixed_length=0, out_type=np.uint8)


@record("EncodeBase64")
def _(g):
    for x in [*SHAPED, random_texts(g.rng, 20, 100)]:
        yield case(input=x)
        yield case(input=x, pad=True)


@record("DecodeBase64")
def _(g):
    encoded = [base64.urlsafe_b64encode(one) for one in random_texts(g.rng, 200, 12)]
    for x in (encoded, [[one.rstrip(b"=")] for one in encoded[:20]], "YR", [], [""]):
        yield case(input=text(x))
    for bad in ("Y", "YQ=", "Y===", "+/+/", "YQ\n", "YQ==YQ==", "====", b"YW\xff"):
        yield rejects(input=text(["YQ", bad]))


@record("DecodeCompressed")
def _(g):
    yield case(bytes=WORDS)
    for kind, compress in (("ZLIB", zlib.compress), ("GZIP", gzip.compress)):
        yield case(bytes=text([[compress(word * 50)] for word in WORDS]), compression_type=kind)
        yield case(bytes=text([b"", compress(b"cut short")[:-5]]), compression_type=kind)
        yield rejects(bytes=text("not compressed"), compression_type=kind)
    yield case(bytes=text(gzip.compress(b"twice") * 2), compression_type="GZIP")


@record("SerializeTensor")
def _(g):
    for dtype in g.dtypes():
        for shape in ((), (2, 3), (0, 2)):
            yield case(tensor=g.array(shape, dtype))


@record("ParseTensor")
def _(g):
    for dtype in g.dtypes("out_type"):
        for shape in ((), (2, 3), (0, 2)):
            yield case(serialized=tf.io.serialize_tensor(g.array(shape, dtype)), out_type=dtype)
    yield case(serialized=tf.make_tensor_proto(1.5, shape=[3]).SerializeToString(), out_type=np.float32)
    yield rejects(serialized=tf.io.serialize_tensor(1), out_type=np.float32)
    yield rejects(serialized=b"\xff\xff", out_type=np.float32)
    yield rejects(serialized=b"", out_type=np.float32)


test_op = suite(__name__)


def test_decompression_stops_at_the_limit_for_the_whole_batch(monkeypatch):
    monkeypatch.setattr(decoding, "MAX_DECOMPRESSED_BYTES", 1000)
    data = zlib.compress(bytes(500))
    assert decoding.decode_compressed(None, text([data] * 2), compression_type="ZLIB").tolist() == [bytes(500)] * 2
    with pytest.raises(errors.ResourceExhaustedError, match="limit of 1000 bytes"):
        decoding.decode_compressed(None, text([data] * 3), compression_type="ZLIB")
