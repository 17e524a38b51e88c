import gzip
import tempfile
from pathlib import Path

import pytest
import tensorflow as tf

import tensorlet
from tests.ops.harness import suite
from tests.ops.records import record, scenario

FOLDER = tempfile.TemporaryDirectory()
KINDS = {
    "IdentityReader": {},
    "WholeFileReader": {},
    "TextLineReader": {"skip_header_lines": 1},
    "TFRecordReader": {},
    "FixedLengthRecordReader": {"header_bytes": 1, "record_bytes": 3, "footer_bytes": 2, "hop_bytes": 2},
}
USES = ["Read", "ReadUpTo", "NumRecordsProduced", "NumWorkUnitsCompleted", "Reset", "SerializeState", "RestoreState"]


def files(kind, pack=bytes):
    paths = [str(Path(FOLDER.name) / f"{kind}{number}") for number in range(4)]
    for path, lines in zip(
        paths, [[b"head", b"one\r", b"", b"two"], [b"h"], [b"head", b"3", b"4", b"five"], [b"a", b"bcde"]]
    ):
        if kind == "TFRecordReader":
            with tf.io.TFRecordWriter(path) as writer:
                [*map(writer.write, lines if lines != [b"h"] else [])]
        else:
            Path(path).write_bytes(pack(b"\n".join(lines)))
    return paths


def steps(kind, version, pack=bytes, **attrs):
    """They end by reading past the last file."""

    def run(op, **arguments):
        return getattr(tf.raw_ops, op + version)(**arguments)

    if not version:  # TensorFlow runs an op that it has removed only in a graph of the op's own time
        tf.import_graph_def(tf.compat.v1.GraphDef(versions={"producer": 25}))
    queue = run("FIFOQueue", component_types=[tf.string], shapes=[[]])
    reader = {"reader_handle": run(kind, **KINDS[kind] | attrs)}
    read, rest = (
        run(f"Reader{use}", **reader, queue_handle=queue, **more)
        for use, more in [("Read", {}), ("ReadUpTo", {"num_records": 99})]
    )
    counts = [run(f"ReaderNum{what}", **reader) for what in ("RecordsProduced", "WorkUnitsCompleted")]
    found = [run("QueueEnqueueMany", handle=queue, components=[files(kind, pack)]), run("QueueClose", handle=queue)]
    found += [list(read), counts, list(rest), counts, list(read)]
    if kind in ("IdentityReader", "WholeFileReader"):
        state = run("ReaderSerializeState", **reader)
        found += [state, run("ReaderRestoreState", **reader, state=b"\x08\x05\x10\x05\x18\x07"), counts]
    return [*found, run("ReaderReset", **reader), counts, list(rest), list(read)]


@record(*(f"{name}{version}" for name in (*KINDS, *(f"Reader{use}" for use in USES)) for version in ("", "V2")))
def _(g):
    version, name = "V2" * g.op.endswith("V2"), g.op.removesuffix("V2")
    kind = name if name in KINDS else "WholeFileReader"
    if g.op == "FixedLengthRecordReader":  # TensorFlow can no longer run it, and it shares the second version's kernel
        yield scenario(lambda: steps(kind, version)[:2])
    else:
        yield scenario(lambda: steps(kind, version), fails=True)
    if g.op == "FixedLengthRecordReaderV2":
        yield scenario(lambda: steps(kind, version, gzip.compress, encoding="GZIP", hop_bytes=0), fails=True)


def test_the_classes():
    v1 = tensorlet.compat.v1
    with tensorlet.Graph().as_default(), v1.Session() as session:
        queue, reader = v1.FIFOQueue(9, tensorlet.string), v1.TextLineReader(skip_header_lines=1)
        session.run(queue.enqueue_many([paths := files("TextLineReader")]))
        assert list(session.run(reader.read(queue))) == [f"{paths[0]}:2".encode(), b"one"]
        assert session.run(reader.read_up_to(queue, 9))[1].tolist() == [b"", b"two"]
    with pytest.raises(RuntimeError, match="eager"):
        v1.WholeFileReader()


test_op = suite(__name__)
