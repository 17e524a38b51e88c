"""Builds version 1 graphs with TensorFlow, and runs them both ways that Tensorlet can."""

from functools import wraps
from unittest import mock

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import control_flow_util

from tensorlet.base import errors, settings
from tensorlet.core.tensors import to_array
from tensorlet.formats import messages
from tensorlet.graph.form import Function
from tensorlet.graph.importing import import_graph
from tensorlet.graph.pruning import prune
from tensorlet.graph.v1 import modernising
from tensorlet.runtime.plan.plans import Plan
from tests.ops.harness import assert_same, environment, plain
from tests.ops.records import Case

v1 = tf.compat.v1


def old_graph(build):
    """Makes `build` emit Switch, Merge and frames rather than If and While."""

    @wraps(build)
    def wrapped(*arguments):
        with mock.patch.object(control_flow_util, "ENABLE_CONTROL_FLOW_V2", False):
            return build(*arguments)

    return wrapped


def reference(value, name=None):
    return v1.Variable(value, name=name, use_resource=False)


def imported(built):
    return import_graph(messages.GraphDef.FromString(built.as_graph_def().SerializeToString()))


def request(graph, fetches, feeds):
    outputs = [graph.output(f.name) for f in fetches if isinstance(f, tf.Tensor)]
    targets = [graph.node(f.name) for f in fetches if isinstance(f, tf.Operation)]
    return Function("request", graph, [graph.output(tensor.name) for tensor in feeds], outputs, targets)


def ops_in(function):
    """The ops of a raised function and of the functions inside it."""
    found = set()
    for node in function.graph.nodes.values():
        found |= {node.op}.union(*(ops_in(value) for value in node.attrs.values() if isinstance(value, Function)))
    return found


def check(build, structured=True):
    """Runs a scenario's steps in TensorFlow, raised (compiled and not), and with dead tokens.

    Returns the ops of the last step once it is raised, which `structured` says can be done (None: maybe).
    """
    with tf.Graph().as_default() as built:
        steps = [step if isinstance(step, tuple) else (step, {}) for step in old_graph(build)()]
    steps = [(tf.nest.flatten(fetches), feeds) for fetches, feeds in steps]
    config = v1.ConfigProto(inter_op_parallelism_threads=1, intra_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    wanted = []
    with v1.Session(graph=built, config=config) as session:
        for fetches, feeds in steps:
            try:
                wanted.append([np.array(plain(v)) for v in session.run(fetches, feeds) if v is not None])
            except tf.errors.OpError as error:
                wanted.append(error)
    graph = imported(built)
    refuse = mock.patch.object(modernising, "modernise", side_effect=modernising.Unstructured)
    modes = {
        "raised": mock.patch.object(settings, "compile", False),
        "compiled": mock.patch.object(settings, "compile", True),
        "dead tokens": refuse,
    }
    for mode, patch in modes.items():
        state, plans = environment(), {}
        for index, ((fetches, feeds), want) in enumerate(zip(steps, wanted)):
            function = request(graph, fetches, feeds)
            plan = plans.setdefault(tuple(f.name for f in (*fetches, *feeds)), Plan(function, state))
            with patch:
                try:
                    got = plan.run([to_array(v, source.dtype) for v, source in zip(feeds.values(), function.inputs)])
                except errors.OpError as error:
                    got = error
            assert_same(got, want, Case(), f"step {index}, {mode}")
    try:
        ops = ops_in(modernising.modernise(prune(function)))
    except modernising.Unstructured:
        if structured:
            raise
        return None
    assert structured is not False, "the request was raised"
    return ops
