import os
import subprocess
import sys
from itertools import product

import numpy as np
import tensorflow as tf

import tensorlet
from tests.ops.harness import plain, suite
from tests.ops.math.intel_graph import intel_graph
from tests.ops.math.test_quantization import RANGES, levels
from tests.ops.onednn import assert_same_but_for_ties, by_onednn
from tests.ops.records import case, record, rejects


@record("_MklQuantizeV2")
def _(g):
    ways = [(tf.quint8, "MIN_FIRST"), (tf.quint8, "SCALED"), (tf.qint8, "SCALED")]
    for (dtype, mode), (low, high) in product(ways, RANGES):
        yield by_onednn(g.op, input=g.array((60, 3), low=-4, high=4), min_range=low, max_range=high, T=dtype, mode=mode)


def channels(g):
    reach = g.array((5,), low=2000, high=9000)
    return {"input": levels(g, (2, 3, 4, 5), tf.qint32, 20), "input_min": -reach, "input_max": reach / 2}


@record("RequantizationRangePerChannel")
def _(g):
    given = channels(g)
    for limit in 1.5, 1e9:
        yield case(**given, clip_value_max=limit)
    for x in tf.constant(7, tf.qint32, (1, 1, 2, 5)), tf.constant(0, tf.qint32, (1, 1, 2, 5)):
        yield case(**given | {"input": x}, clip_value_max=6.0)
    for shape in (2, 5), (0, 1, 1, 5), (1, 1, 1, 4):
        yield rejects(**given | {"input": levels(g, shape, tf.qint32)}, clip_value_max=6.0)


@record("RequantizePerChannel")
def _(g):
    given = channels(g) | {"requested_output_min": -2.5, "requested_output_max": 1.0}
    for dtype in tf.quint8, tf.qint8:
        yield case(**given, out_type=dtype)
    yield rejects(**given | {"requested_output_min": 0.0}, out_type=tf.qint8)
    yield rejects(**given | {"input": levels(g, (2, 5), tf.qint32)})
    yield rejects(**given | {"input_max": [1.0]})


WITH_ONEDNN = """
import sys, numpy as np, tensorflow as tf
with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    tf.import_graph_def(tf.compat.v1.GraphDef.FromString(open("graph.pb", "rb").read()), name="")
    # One at a time, since it crashes if a summand is fetched with its sum.
    np.savez("want.npz", *(session.run(name, {"image:0": np.load("image.npy")}) for name in sys.argv[1:]))
"""


def test_a_whole_graph_gives_what_tensorflow_does_with_onednn(tmp_path):
    graph, stages = intel_graph(side=16, width=12, blocks=1)
    image, fetches = np.random.default_rng(0).normal(size=(3, 16, 16, 3)).astype(np.float32), [*stages, "logits:0"]
    (tmp_path / "graph.pb").write_bytes(graph.SerializeToString())
    np.save(tmp_path / "image.npy", image)
    environment = os.environ | {"TF_ENABLE_ONEDNN_OPTS": "1"}
    subprocess.run([sys.executable, "-c", WITH_ONEDNN, *fetches], cwd=tmp_path, env=environment, check=True)
    with np.load(tmp_path / "want.npz") as stored:
        want = [plain(x) for x in stored.values()]
    assert all(len(np.unique(x)) > 9 for x in want)
    with tensorlet.Graph().as_default(), tensorlet.compat.v1.Session() as session:
        tensorlet.import_graph_def(tensorlet.compat.v1.GraphDef.FromString(graph.SerializeToString()), name="")
        for chosen in slice(None), slice(1), slice(-1, None):  # what else is fetched changes nothing
            got = session.run(fetches[chosen], {"image:0": image})
            assert_same_but_for_ties([plain(x) for x in got], want[chosen])


test_op = suite(__name__)
