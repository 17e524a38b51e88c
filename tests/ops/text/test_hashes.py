import numpy as np

from tests.ops.harness import suite
from tests.ops.records import case, record, rejects
from tests.ops.texts import SHAPED, WORDS, named, sparse, splits, text


@record("StringToHashBucket", "StringToHashBucketFast", "StringToHashBucketStrong")
def _(g):
    name = "string_tensor" if g.op == "StringToHashBucket" else "input"
    key = {"key": [-5, 2**62 + 1]} if "Strong" in g.op else {}
    for x in [*SHAPED, text([g.rng.bytes(length) for length in range(270)])]:
        for buckets in (1, 1000, 2**63 - 1):
            yield case(**{name: x}, num_buckets=buckets, **key)
    if key:
        yield rejects(input=WORDS, num_buckets=3, key=[1])


@record("Fingerprint")
def _(g):
    for dtype in g.dtypes():
        for shape in ((3,), (3, 1), (2, 3, 5), (0, 2)):
            yield case(data=g.array(shape, dtype), method="farmhash64")
    yield rejects(data=1, method="farmhash64")
    yield rejects(data=[1], method="md5")


def crossed(g, sparse_types, dense_types, rows=5):
    def values(shape, dtype):
        return g.array(shape, dtype, -(2**40), 2**40)

    parts = [sparse(g, (rows, 3), dtype, 0.6) for dtype in sparse_types]
    return {
        "indices": [part[0] for part in parts],
        "values": [values(len(part[0]), dtype) for part, dtype in zip(parts, sparse_types)],
        "shapes": [part[2] for part in parts],
        "dense_inputs": [values((rows, 1 + i), dtype) for i, dtype in enumerate(dense_types)],
    }


def mixtures(g):
    both = [object, np.int64]
    for sparse_types, dense_types in ((both, []), ([], both), (both, both), ([np.int64], []), ([object], [object])):
        yield crossed(g, sparse_types, dense_types)
    yield crossed(g, both, both, rows=0)


@record("SparseCross")
def _(g):
    joined = {"hashed_output": False, "num_buckets": 0, "hash_key": 0, "out_type": object, "internal_type": np.int64}
    for inputs in mixtures(g):
        yield case(**inputs, **joined)
        for buckets, key in ((0, 0xDECAFCAFFE), (100, -3)):
            yield case(
                **inputs,
                hashed_output=True,
                num_buckets=buckets,
                hash_key=key,
                out_type=np.int64,
                internal_type=np.int64,
            )
    strings_only = crossed(g, [object], [object]) | joined | {"internal_type": object}
    yield case(**strings_only)
    yield case(**strings_only | {"hashed_output": True, "out_type": np.int64})
    yield rejects(**crossed(g, [object], []) | {"dense_inputs": [WORDS.reshape(4, 2)]}, **joined)


@record("SparseCrossV2")
def _(g):
    for inputs in mixtures(g):
        yield case(**inputs, sep="\0é")
    unordered = named("indices values shapes", [[np.int64([[0, 0], [2, 0], [1, 0]])], [WORDS[1:4]], [np.int64([3, 1])]])
    yield case(**unordered, dense_inputs=[], sep="-")
    yield rejects(**crossed(g, [], []) | {"dense_inputs": [WORDS]}, sep="-")


@record("SparseCrossHashed")
def _(g):
    for inputs in mixtures(g):
        yield case(**inputs, num_buckets=0, strong_hash=False, salt=[1, 2])
    yield case(**crossed(g, [object, np.int64], [object]), num_buckets=1000, strong_hash=True, salt=[137, -173])
    yield rejects(**crossed(g, [object], []), num_buckets=10, strong_hash=True, salt=[1])


@record("RaggedCross")
def _(g):
    for dtype in (np.int32, np.int64):
        other = crossed(g, [object], [np.int64], rows=3)
        inputs = named("sparse_indices sparse_values sparse_shape dense_inputs", other.values()) | {
            "ragged_values": [WORDS[:5], g.array(4, np.int64)],
            "ragged_row_splits": [splits(2, 0, 3, dtype=dtype), splits(1, 1, 2, dtype=dtype)],
            "out_row_splits_type": dtype,
            "hash_key": 12345,
        }
        for order in ("RRSD", "DRSR"):
            yield case(**inputs, input_order=order, hashed_output=False, num_buckets=0, out_values_type=object)
            for buckets in (0, 50):
                yield case(
                    **inputs, input_order=order, hashed_output=True, num_buckets=buckets, out_values_type=np.int64
                )
    yield rejects(**inputs, input_order="RRS", hashed_output=False, num_buckets=0, out_values_type=object)


test_op = suite(__name__)
