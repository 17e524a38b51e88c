"""Runs a scenario's graph in a TensorFlow session and in Tensorlet, with the compiler off and on, and on XLA."""

import tensorflow as tf

from tensorlet.core.signatures import signature
from tests.ops.harness import plain
from tests.ops.outcomes import Scenario, check_steps


def ask_tensorflow(case):
    """The scenario, and the outcome of each of its steps."""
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

    def names(fetches, kind):
        return [fetch.name for fetch in fetches if isinstance(fetch, kind)]

    named = [
        (names(fetches, tf.Tensor), names(fetches, tf.Operation), {tensor.name: x for tensor, x in feeds.items()})
        for fetches, feeds in steps
    ]
    return Scenario(built.as_graph_def().SerializeToString(), named), wanted


def check_scenario(op, case, on_xla=False):
    """Returns the attrs of each node of `op` in the scenario."""
    scenario, wanted = ask_tensorflow(case)
    for compiled, jit in [(False, False), (True, False), (True, True)][: 2 + on_xla]:
        check_steps(op, scenario, case, wanted, compiled, jit)
    graph = scenario.graph()
    graphs = [graph, *(function.graph for function in graph.library.values())]
    found = [signature(op).complete_attrs(n.attrs) for g in graphs for n in g.nodes.values() if n.op == op]
    assert found, f"the scenario has no {op} node"
    return found
