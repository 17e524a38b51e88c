import mmap
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tensorlet.base import errors
from tensorlet.core import dtypes
from tensorlet.formats import snappy, table
from tensorlet.formats.bundle_writer import merge_bundles, write_bundle
from tensorlet.formats.checkpoints import open_checkpoint
from tensorlet.formats.varints import varint
from tests.formats.samples import SAVABLE, assert_same, sample


def as_tensor(array, dtype):
    return tf.io.parse_tensor(tf.make_tensor_proto(array, tf.as_dtype(dtype.name)).SerializeToString(), dtype.name)


def tensorflow_write(prefix, items):
    names, specs, arrays, types = zip(*items)
    tensors = list(map(as_tensor, arrays, types))
    tf.raw_ops.SaveV2(prefix=prefix, tensor_names=names, shape_and_slices=specs, tensors=tensors)


def tensorflow_merge(prefixes, target):
    tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=prefixes, destination_prefix=target)


def tensorflow_read(prefix, name, spec, dtype):
    return tf.raw_ops.RestoreV2(prefix=prefix, tensor_names=[name], shape_and_slices=[spec], dtypes=[dtype.name])[
        0
    ].numpy()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("writers", [(tensorflow_write, tensorflow_merge), (write_bundle, merge_bundles)])
def test_sharded_and_sliced_bundles_read_the_same_here_and_in_tensorflow(tmp_path, writers, seed):
    rng, shards, wanted = np.random.default_rng(seed), [[], [], []], []
    for dtype in SAVABLE:
        array = sample(rng, dtype)
        shards[rng.integers(3)].append((f"layer/{dtype.name}/é", "", array, dtype))
        wanted.append((f"layer/{dtype.name}/é", "", array, dtype))
    for dtype, rows in [(dtypes.float32, 9000), (dtypes.int64, 70), (dtypes.string, 5)]:  # offsets of 1 to 3 bytes
        array, cuts = sample(rng, dtype, (rows, 3)), [0, rng.integers(1, rows - 1), rows - 1, rows]
        for shard, start, stop in zip(shards, cuts, cuts[1:]):
            shard.append((dtype.name, f"{rows} 3 {start},{stop - start}:-", array[start:stop], dtype))
        wanted += [(dtype.name, "", array, dtype), (dtype.name, f"{rows} 3 1,{rows - 1}:1,2", array[1:, 1:], dtype)]
    prefixes, target = [str(tmp_path / f"part{index}") for index in range(3)], str(tmp_path / "all")
    for prefix, items in zip(prefixes, shards):
        writers[0](prefix, items)
    writers[1](prefixes, target)
    checkpoint = open_checkpoint(target)
    assert set(checkpoint.names()) == {name for name, *_ in wanted}
    for name, spec, array, dtype in wanted:
        assert checkpoint.describe(name).dtype is dtype
        assert_same(checkpoint.read(name, spec), array)
        if dtype is not dtypes.string or name != dtype.name:  # TensorFlow cannot join slices of strings
            assert_same(tensorflow_read(target, name, spec, dtype), array)


def test_an_index_of_several_blocks(tmp_path):
    names, prefix = [f"{index * 7919 % 3000:0200d}"[::-1] for index in range(3000)], str(tmp_path / "many")
    write_bundle(prefix, [(name, "", np.array(index), dtypes.int64) for index, name in enumerate(names)])
    reader = tf.train.load_checkpoint(prefix)
    assert [reader.get_tensor(name) for name in names[::37]] == list(range(0, 3000, 37))
    assert list(open_checkpoint(prefix).names()) == sorted(names)


def test_mapped_tensors_are_views_of_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr("tensorlet.base.settings.map_weights", True)
    write_bundle(str(tmp_path / "big"), [("w", "", np.ones((1024, 512), np.float32), dtypes.float32)])
    array = base = open_checkpoint(str(tmp_path / "big")).read("w")
    while isinstance(base, np.ndarray):
        base = base.base
    assert isinstance(base.obj, mmap.mmap) and not array.flags.writeable


def test_the_format_before_bundles(tmp_path):
    rng = np.random.default_rng(0)
    arrays = {d.name: sample(rng, d, (4, 2)) for d in (dtypes.float32, dtypes.int64, dtypes.string, dtypes.bool)}
    for shard in range(2):
        data = [tf.constant(array[2 * shard : 2 * shard + 2]) for array in arrays.values()]
        path, specs = str(tmp_path / f"old-0000{shard}-of-00002"), [f"4 2 {2 * shard},2:-"] * len(data)
        tf.raw_ops.SaveSlices(filename=path, tensor_names=list(arrays), shapes_and_slices=specs, data=data)
    for name, array in arrays.items():
        assert_same(open_checkpoint(str(tmp_path / "old-?????-of-00002")).read(name), array)
    with pytest.raises(errors.InvalidArgumentError, match="do not make up the whole"):
        open_checkpoint(path).read("bool")


def test_snappy():
    data = varint(76) + b"\x08abc" + b"\x15\x03" + b"\xf0\x3b" + b"x" * 60 + b"\x0e\x48\x00"
    assert snappy.decompress(data) == b"abc" * 4 + b"x" * 60 + b"abca"
    for bad in (data[:-1], varint(4) + b"\x01\x01", varint(2**40) + b"\x00a"):
        with pytest.raises(ValueError, match="compressed block"):
            snappy.decompress(bad)


@pytest.fixture
def small(tmp_path):
    items = [("s", "", np.array([b"ab", b""], object), dtypes.string), ("w", "4 0,4", np.arange(4.0), dtypes.float64)]
    tensorflow_write(str(tmp_path / "small"), items)
    return str(tmp_path / "small"), {name: array for name, _, array, _ in items}


@pytest.mark.parametrize("suffix", [".index", ".data-00000-of-00001"])
def test_damage_never_gives_a_wrong_value(small, suffix):
    prefix, arrays = small
    path = Path(prefix + suffix)
    data, noticed = path.read_bytes(), 0
    flipped = [data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :] for at in range(len(data))]
    for damaged in [*flipped, *(data[:end] for end in range(len(data)))]:
        path.write_bytes(damaged)
        try:
            checkpoint = open_checkpoint(prefix)
            for name, array in arrays.items():
                assert_same(checkpoint.read(name), array)
        except errors.DataLossError as error:
            assert path.name in error.message
            noticed += 1
    assert noticed > 1.5 * len(data)  # only padding and the unused meta index go unchecked


def test_an_index_that_lies_under_a_valid_checksum(small):
    prefix, _ = small
    entries, rng = table.read_table(f"{prefix}.index"), np.random.default_rng(0)
    refused = 0
    for _ in range(200):
        key = list(entries)[rng.integers(len(entries))]
        value = bytearray(entries[key])
        value[rng.integers(len(value))] = rng.integers(256)
        table.write_table(f"{prefix}.index", entries | {key: bytes(value)})
        try:
            checkpoint = open_checkpoint(prefix)
            assert all(checkpoint.read(name).nbytes < 100 for name in checkpoint.names())
        except errors.OpError:
            refused += 1
    assert refused > 100
