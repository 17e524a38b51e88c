import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

from tests.ops.harness import suite
from tests.ops.records import REQUIRED, case, record, rejects, scenario

_folder = tempfile.TemporaryDirectory(prefix="tensorlet-files-")
W = np.arange(12, dtype=np.float32).reshape(4, 3)


def path(name):
    return f"{_folder.name}/{name}"


def save(prefix, names, specs, tensors):
    return tf.raw_ops.SaveV2(prefix=path(prefix), tensor_names=names, shape_and_slices=specs, tensors=tensors)


def restore(prefix, names, dtypes):
    return tf.raw_ops.RestoreV2(
        prefix=path(prefix), tensor_names=names, shape_and_slices=[""] * len(names), dtypes=dtypes
    )


@record("ReadFile")
def _(g):
    Path(path("read")).write_bytes(b"\0\xff text\r\n\0")
    yield case(filename=path("read"))
    yield rejects(filename=path("absent"))
    yield rejects(filename=[path("read")])


@record("WriteFile")
def _(g):
    def build():
        text = tf.compat.v1.placeholder(tf.string)
        with tf.control_dependencies([tf.io.write_file(path("new/folder/file"), text)]):
            back = tf.io.read_file(path("new/folder/file"))
        return [(back, {text: b"first\xff"}), (back, {text: b""})]

    yield scenario(build)
    yield rejects(filename=path("write"), contents=["a"])


@record("MatchingFiles")
def _(g):
    Path(path("match/inner")).mkdir(parents=True, exist_ok=True)
    for name in ("b.txt", "a.txt", ".hidden", "inner/c.txt"):
        Path(path(f"match/{name}")).touch()
    for pattern in ("*", "?.txt", "[a-b].t*", "[^a].txt", "*/*.txt", "**/*.txt", "none*", "a.txt", r"a\.tx?"):
        yield case(pattern=path(f"match/{pattern}"))
    yield case(pattern=[path("match/b*"), path("match/*.txt")])
    yield rejects(pattern=[[path("match/*")]])


@record("ShardedFilename")
def _(g):
    yield case(basename=b"a\xff%d", shard=3, num_shards=123456)
    yield rejects(basename="a", shard=[1], num_shards=2)


@record("ShardedFilespec")
def _(g):
    yield case(basename="a", num_shards=12)


@record("RestoreV2")
def _(g):
    names = [dtype.name for dtype in REQUIRED]
    save("bundle", names, [""] * len(names), [g.array((2, 3), dtype.as_numpy_dtype) for dtype in REQUIRED])
    prefix = path("bundle")
    yield case(prefix=prefix, tensor_names=names, shape_and_slices=[""] * len(names), dtypes=REQUIRED)
    yield case(prefix=prefix, tensor_names=["int32"], shape_and_slices=["2 3 -:1,2"], dtypes=[tf.int32])
    for name, spec in [("absent", ""), ("float32", ""), ("int32", "3 3 -:-"), ("int32", "2 3 x")]:
        yield rejects(prefix=prefix, tensor_names=[name], shape_and_slices=[spec], dtypes=[tf.int32])
    yield rejects(prefix=path("absent"), tensor_names=["a"], shape_and_slices=[""], dtypes=[tf.int32])


OLD_TYPES = [
    tf.float32,
    tf.float64,
    tf.float16,
    tf.int32,
    tf.int64,
    tf.int8,
    tf.int16,
    tf.uint8,
    tf.uint16,
    tf.bool,
    tf.string,
]
NOT_IN_OLD_FILES = {dtype.name: "the old format cannot hold it" for dtype in REQUIRED if dtype not in OLD_TYPES}


@record("Restore", "RestoreSlice", untestable=NOT_IN_OLD_FILES)
def _(g):
    data = [g.array((2, 3), dtype.as_numpy_dtype) for dtype in OLD_TYPES]
    tf.raw_ops.Save(filename=path("old"), tensor_names=[dtype.name for dtype in OLD_TYPES], data=data)
    part = {"shape_and_slice": "2 3 1,1:-"} if g.op == "RestoreSlice" else {}
    for dtype in OLD_TYPES:
        yield case(file_pattern=path("ol?"), tensor_name=dtype.name, dt=dtype, **part)
    yield rejects(file_pattern=path("old"), tensor_name="absent", dt=tf.float32, **part)
    yield rejects(file_pattern=path("old"), tensor_name="int32", dt=tf.float32, **part)


@record("Save", "SaveSlices")
def _(g):
    types = [*OLD_TYPES, tf.complex64]
    saved = {dtype.name: g.array((2, 3), dtype.as_numpy_dtype) for dtype in types} | {"scalar": np.float32(2)}
    arguments = {"tensor_names": list(saved), "data": list(saved.values())}
    if g.op == "SaveSlices":
        arguments["shapes_and_slices"] = [""] * len(saved) + ["4 3 0,1:-", "4 3 1,3:-"]
        arguments["tensor_names"] += ["w", "w"]
        arguments["data"] += [W[:1], W[1:]]
        saved["w"] = W

    def read_back(got, want):
        """Tensorlet wrote the file last."""
        for name, value in saved.items():
            back = tf.raw_ops.Restore(file_pattern=path(g.op), tensor_name=name, dt=tf.as_dtype(value.dtype))
            np.testing.assert_array_equal(back.numpy(), value)

    yield case(filename=path(g.op), **arguments).compared_by(read_back)
    yield rejects(filename=path("unused"), **arguments | {"tensor_names": ["one"]})


@record("SaveV2")
def _(g):
    def build():
        value = tf.compat.v1.placeholder(tf.float32)
        saving, back = (
            save("saved", ["w", "s"], ["", ""], [value, b"text"]),
            restore("saved", ["w", "s"], ["float32", "string"]),
        )
        return [(saving, {value: W}), back, (saving, {value: -W}), back]

    yield scenario(build)
    yield rejects(prefix=path("bad"), tensor_names=["w", "w"], shape_and_slices=["", ""], tensors=[W, W])
    yield rejects(prefix=path("bad"), tensor_names=["w"], shape_and_slices=["4 3 0,2:-"], tensors=[W])
    yield rejects(prefix=path("bad"), tensor_names=["w", "v"], shape_and_slices=["", ""], tensors=[W])


@record("MergeV2Checkpoints")
def _(g):
    def build():
        parts = [save(f"temp/{index}", ["w"], [f"4 3 {2 * index},2:-"], [W[2 * index :][:2]]) for index in range(2)]
        prefixes = [path(f"temp/{index}") for index in range(3)]
        merge = tf.raw_ops.MergeV2Checkpoints(
            checkpoint_prefixes=prefixes, destination_prefix=path("merged"), allow_missing_files=True
        )
        return [parts, merge, restore("merged", ["w"], [tf.float32]), tf.io.matching_files(path("temp*"))]

    yield scenario(build)
    yield rejects(checkpoint_prefixes=[path("absent")], destination_prefix=path("merged"))


test_op = suite(__name__)
