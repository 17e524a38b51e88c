import tensorflow as tf

from tests.ops.harness import suite
from tests.ops.records import REQUIRED, record, scenario

raw = tf.raw_ops


@record(
    "EmptyTensorMap", "TensorMapSize", "TensorMapInsert", "TensorMapLookup", "TensorMapErase", "TensorMapHasKey",
    "TensorMapStackKeys", untestable={dtype.name: "a map does not look into what it holds" for dtype in REQUIRED},
)  # fmt: skip
def _(g):
    def steps(keys, last=None):
        keys, held = [*map(tf.constant, keys)], raw.EmptyTensorMap()
        for number, key in enumerate([*keys, keys[0]]):
            held = raw.TensorMapInsert(input_handle=held, key=key, value=[float(number)] * number)
        fewer = raw.TensorMapErase(input_handle=held, key=keys[1], value_dtype=tf.float32)
        found = [raw.TensorMapLookup(input_handle=held, key=key, value_dtype=tf.float32) for key in keys]
        found += [raw.TensorMapHasKey(input_handle=each, key=keys[1]) for each in (held, fewer)]
        found += [raw.TensorMapSize(input_handle=held), raw.TensorMapStackKeys(input_handle=fewer, key_dtype=key.dtype)]
        total, empty = raw.AddN(inputs=[held, fewer]), raw.TensorMapSize(input_handle=raw.ZerosLike(x=held))
        found += [empty, *(raw.TensorMapLookup(input_handle=total, key=key, value_dtype=tf.float32) for key in keys)]
        return [found, *([last(input_handle=fewer, key=keys[1], value_dtype=tf.float32)] if last else [])]

    yield scenario(lambda: steps(["a", "b"]))
    yield scenario(lambda: steps([[1, 2], [2, 1]], raw.TensorMapLookup), fails=True)


test_op = suite(__name__)
