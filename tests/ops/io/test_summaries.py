import numpy as np
import tensorflow as tf

from tests.ops.harness import suite
from tests.ops.records import SPECIALS, case, record, rejects, scenario

Summary = tf.compat.v1.Summary


def summary(*tags):
    return Summary(value=[{"tag": tag, "simple_value": 1.5} for tag in tags]).SerializeToString()


@record("ScalarSummary")
def _(g):
    for dtype in g.dtypes():
        yield case(tags=[["loss", "naïve"]], values=g.array((1, 2), dtype))
    yield case(tags=list("abcdefg"), values=np.float32(SPECIALS))
    yield rejects(tags=["a", "b"], values=1.0)


@record("HistogramSummary")
def _(g):
    for dtype in g.dtypes():
        yield case(tag="weights", values=g.array((5, 9), dtype))
    for values in ([], 0.0, [1e30, -1e30, 1e-20, 1e-12, 9.9e19]):
        yield case(tag="weights", values=np.float64(values))
    yield rejects(tag="weights", values=[1.0, np.nan])
    yield rejects(tag="weights", values=[np.inf])
    yield rejects(tag=["a", "b"], values=[1.0])


def same_pixels(got, want):
    def decoded(data):
        message = Summary.FromString(data.item())
        for value in message.value:
            value.image.encoded_image_string = tf.io.decode_png(value.image.encoded_image_string).numpy().tobytes()
        return message

    assert decoded(got[0]) == decoded(want[0])


@record("ImageSummary")
def _(g):
    flawed = g.array((2, 3, 3, 4), low=0)
    flawed[0, 1, 1, 2], flawed[1] = np.nan, np.inf
    batches = [g.array((4, 3, 5, 3), dtype) for dtype in g.dtypes()]
    batches += [flawed, np.zeros((1, 2, 2, 1), np.float32)]

    def build():  # TensorFlow cannot pass `bad_color` to an eager op
        return [tf.raw_ops.ImageSummary(tag="input", tensor=x, max_images=n) for x in batches for n in (1, 3)]

    yield scenario(build).compared_by(same_pixels)
    yield scenario(lambda: [tf.raw_ops.ImageSummary(tag="input", tensor=g.array((1, 3, 3, 2)))], fails=True)


@record("AudioSummary", "AudioSummaryV2")
def _(g):
    yield case(tag="speech", tensor=g.array((4, 9)), sample_rate=8000.0)
    yield case(tag="speech", tensor=g.array((2, 9, 2)), sample_rate=99.6, max_outputs=1)
    yield rejects(tag="speech", tensor=g.array((2, 9)), sample_rate=0.0)


@record("TensorSummary", "TensorSummaryV2")
def _(g):
    metadata = tf.compat.v1.SummaryMetadata(plugin_data={"plugin_name": "text"}).SerializeToString()
    tagged = {"tag": "note", "serialized_summary_metadata": metadata} if "V2" in g.op else {}
    tensors = [g.array(shape, dtype) for dtype in g.dtypes() for shape in ((), (2, 3))]
    yield scenario(lambda: [[getattr(tf.raw_ops, g.op)(tensor=tensor, **tagged) for tensor in tensors]])


@record("MergeSummary")
def _(g):
    yield case(inputs=[summary("a", ""), [summary("b"), summary("", "c")], b""])
    yield rejects(inputs=[summary("a"), summary("a")])
    yield rejects(inputs=[b"\xff"])


test_op = suite(__name__)
