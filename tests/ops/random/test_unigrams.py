import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

import tensorlet
from tests.ops.harness import suite
from tests.ops.records import case, record, rejects, scenario

FOLDER = tempfile.TemporaryDirectory()


def arguments(g, **changes):
    given = {"true_classes": g.array((4, 2), np.int64, 0, 12), "num_true": 2, "range_max": 12}
    return given | {"num_sampled": 7, "unique": True, "seed": 3, "seed2": 4} | changes


@record("FixedUnigramCandidateSampler")
def _(g):
    counts = g.array(21, np.int32, 1, 99).tolist()
    (path := Path(FOLDER.name) / "words.csv").write_text("".join(f"a,b,{count}\n" for count in counts[:12]))
    yield case(**arguments(g, unigrams=counts[:12]))
    yield case(**arguments(g, unigrams=counts[:10], num_reserved_ids=2, distortion=0.75, unique=False, num_sampled=200))
    yield case(**arguments(g, unigrams=counts, num_reserved_ids=3, num_shards=2, shard=1))
    yield case(**arguments(g, vocab_file=str(path)))
    yield rejects(**arguments(g))
    yield rejects(**arguments(g, unigrams=counts))


@record("LearnedUnigramCandidateSampler", "ThreadUnsafeUnigramCandidateSampler")
def _(g):
    yield case(**arguments(g))
    yield scenario(lambda: [list(getattr(tf.raw_ops, g.op)(**arguments(g, unique=False)))] * 4)
    yield rejects(**arguments(g, num_sampled=13))


def test_the_public_functions():
    def sample(tf):
        tf.random.set_seed(1)
        fixed = tf.random.fixed_unigram_candidate_sampler([[1]], 1, 3, True, 5, unigrams=[1, 2, 3, 4, 5], seed=2)
        found = [*fixed, *tf.nn.learned_unigram_candidate_sampler([[1]], 1, 3, True, 5, seed=2)]
        tf.random.set_seed(None)
        return found

    for got, want in zip(sample(tensorlet), sample(tf), strict=True):
        np.testing.assert_allclose(got, want, 1e-5)


test_op = suite(__name__)
