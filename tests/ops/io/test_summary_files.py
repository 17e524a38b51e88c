import tempfile

import numpy as np
import tensorflow as tf

import tensorlet
from tests.ops.harness import suite
from tests.ops.records import record, scenario

_folder = tempfile.TemporaryDirectory(prefix="tensorlet-events-")
METADATA = tf.compat.v1.SummaryMetadata(display_name="shown").SerializeToString()
RAW = tf.compat.v1.Summary(value=[{"tag": "raw", "simple_value": 2.5}]).SerializeToString()


def steps(ops, folder, values):
    """The life of a writer, and then a write that comes too late."""
    writer = ops.SummaryWriter(shared_name=folder)
    yield ops.CreateSummaryFileWriter(
        writer=writer, logdir=folder, max_queue=9, flush_millis=9999, filename_suffix=".v2"
    )
    for step, value in enumerate(values):
        if value.dtype.kind in "fiu":
            yield ops.WriteScalarSummary(writer=writer, step=step, tag="number", value=value)
        yield ops.WriteSummary(writer=writer, step=step, tensor=value, tag="tensor", summary_metadata=METADATA)
    yield ops.WriteRawProtoSummary(writer=writer, step=9, tensor=[RAW, RAW])
    yield ops.FlushSummaryWriter(writer=writer)
    yield ops.CloseSummaryWriter(writer=writer)
    if not tf.executing_eagerly():
        yield ops.WriteScalarSummary(writer=writer, step=0, tag="late", value=1.0)


@record(
    "SummaryWriter", "CreateSummaryFileWriter", "WriteScalarSummary", "WriteSummary", "FlushSummaryWriter",
    "CloseSummaryWriter", "WriteRawProtoSummary",
)  # fmt: skip
def _(g):
    values = [
        np.asarray(3, dtype)
        for dtype in ["float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "bool"]
    ]
    values += [np.asarray(3, dtype) for dtype in ("uint16", "uint32", "uint64", tf.bfloat16.as_numpy_dtype)]
    values.append(np.asarray(b"text", object))
    yield scenario(lambda: list(steps(tf.raw_ops, f"{_folder.name}/{g.op}", values)), fails=True)

    def refused():
        writer = tf.raw_ops.SummaryWriter(shared_name=f"{_folder.name}/refused")
        opening = next(steps(tf.raw_ops, f"{_folder.name}/refused", []))
        return [opening, tf.raw_ops.WriteScalarSummary(writer=writer, step=0, tag="t", value=values[-2])]

    if g.op == "WriteScalarSummary":
        yield scenario(refused, fails=True)


def test_the_events_are_tensorflows(tmp_path):
    def events(library):
        folder = tmp_path / library.__name__
        list(steps(library.raw_ops, str(folder), [np.float32(0.5), np.int64(-7), np.asarray([b"a", b"b"], object)]))
        [file] = folder.glob("events.out.tfevents.*.v2")
        return [
            (
                event.step,
                event.file_version,
                [(v.tag, v.simple_value, v.metadata, content(v)) for v in event.summary.value],
            )
            for event in tf.compat.v1.train.summary_iterator(str(file))
        ]

    def content(value):
        return tf.make_ndarray(value.tensor).tolist() if value.HasField("tensor") else None

    expected = events(tf)
    assert events(tensorlet) == expected and len(expected) == 7


test_op = suite(__name__)
