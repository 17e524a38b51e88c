"""Runs a scenario's graph in a TensorFlow session and in Tensorlet, with the compiler off and on, and on XLA."""

from unittest import mock

import tensorflow as tf

from tensorlet.base import errors, settings
from tensorlet.core.signatures import signature
from tensorlet.core.tensors import to_array
from tensorlet.formats import messages
from tensorlet.graph.form import Function
from tensorlet.graph.importing import import_graph
from tensorlet.runtime.plan.plans import Plan
from tests.ops.harness import assert_same, environment, plain


def check_scenario(op, case, on_xla=False):
    """Returns the attrs of each node of `op` in the scenario."""
    with tf.Graph().as_default() as built:
        steps = [step if isinstance(step, tuple) else (step, {}) for step in case.build()]
    steps = [(tf.nest.flatten(fetches), feeds) for fetches, feeds in steps]
    config = tf.compat.v1.ConfigProto(inter_op_parallelism_threads=1, intra_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    wanted = []
    with tf.compat.v1.Session(graph=built, config=config) as session:
        for fetches, feeds in steps:
            try:
                wanted.append([plain(value).copy() for value in session.run(fetches, feeds) if value is not None])
            except tf.errors.OpError as error:
                wanted.append(error)
    failed = [isinstance(want, Exception) for want in wanted]
    assert failed == [False] * (len(steps) - 1) + [case.fails], f"TensorFlow gives {wanted}"

    graph = import_graph(messages.GraphDef.FromString(built.as_graph_def().SerializeToString()))
    for compiled, jit in [(False, False), (True, False), (True, True)][: 2 + on_xla]:
        state, plans = environment(on_xla=jit), {}
        for index, ((fetches, feeds), want) in enumerate(zip(steps, wanted)):
            inputs = [graph.output(tensor.name) for tensor in feeds]
            outputs = [graph.output(f.name) for f in fetches if isinstance(f, tf.Tensor)]
            targets = [graph.node(f.name) for f in fetches if isinstance(f, tf.Operation)]
            key = tuple(inputs), tuple(outputs), tuple(targets)
            plan = plans.setdefault(key, Plan(Function("step", graph, inputs, outputs, targets), state))
            with mock.patch.multiple(settings, compile=compiled, jit=jit):
                try:
                    got = plan.run([to_array(value, source.dtype) for value, source in zip(feeds.values(), inputs)])
                except errors.OpError as error:
                    got = error
            assert_same(got, want, case, f"step {index} of a scenario for {op}, {compiled=}, {jit=}")

    graphs = [graph, *(function.graph for function in graph.library.values())]
    found = [signature(op).complete_attrs(n.attrs) for g in graphs for n in g.nodes.values() if n.op == op]
    assert found, f"the scenario has no {op} node"
    return found
