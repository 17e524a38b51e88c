import tensorflow as tf

from tests.ops.harness import suite
from tests.ops.records import case, record, scenario


@record("Identity", "StopGradient", "PreventGradient", "Snapshot", "DeepCopy", "GuaranteeConst")
def _(g):
    name = "x" if g.op == "DeepCopy" else "input"
    for dtype in g.dtypes():
        yield case(**{name: g.array((2, 3), dtype)})
    yield case(**{name: g.array((0, 3))})


@record("IdentityN")
def _(g):
    yield case(input=[g.array((2,)), g.array((), "int32"), g.array((3,), object)])


@record("PlaceholderWithDefault")
def _(g):
    for dtype in g.dtypes("dtype"):
        yield case(input=g.array((2, 3), dtype), shape=[None, 3])


@record("Const")
def _(g):
    yield scenario(lambda: [[tf.constant(g.array((2, 3), dtype)) for dtype in g.dtypes("dtype")]])


@record("NoOp")
def _(g):
    def build():
        with tf.control_dependencies([tf.no_op()]):
            return [tf.constant(1.0)]

    yield scenario(build)


@record("Placeholder", "PlaceholderV2")
def _(g):
    def make(**attrs):
        if g.op == "PlaceholderV2":  # only old graphs may hold it, and importing one makes this graph as old
            tf.import_graph_def(tf.compat.v1.GraphDef(versions={"producer": 22}))
        return getattr(tf.raw_ops, g.op)(**attrs)

    def fed():
        feeds = {make(dtype=tf.as_dtype(d), shape=[None]): g.array((2,), d) for d in g.dtypes("dtype")}
        return [([tf.identity(x) for x in feeds], feeds)]

    yield scenario(fed)
    yield scenario(lambda: [make(dtype=tf.float32, shape=[2])], fails=True)


@record("HostConst")
def _(g):
    def constant(value):
        made = tf.constant(value).op
        attrs = made.node_def.attr
        return made.graph.create_op("HostConst", [], [made.outputs[0].dtype], attrs=dict(attrs)).outputs[0]

    yield scenario(lambda: [[constant(g.array((2, 3), dtype)) for dtype in g.dtypes("dtype")]])


test_op = suite(__name__)
