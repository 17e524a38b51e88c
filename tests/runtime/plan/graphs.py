"""Makes plans from functions written with TensorFlow."""

import tensorflow as tf

from tensorlet.core.context import Environment
from tensorlet.formats import messages
from tensorlet.graph.form import Function
from tensorlet.graph.importing import import_graph
from tensorlet.runtime.plan.plans import Plan


def plan_of(function, *specs):
    concrete = tf.function(function).get_concrete_function(*specs)
    graph = import_graph(messages.GraphDef.FromString(concrete.graph.as_graph_def().SerializeToString()))
    inputs, outputs = ([graph.output(t.name) for t in tensors] for tensors in (concrete.inputs, concrete.outputs))
    return Plan(Function("test", graph, inputs, outputs), Environment())


def first_stage(plan):
    return plan._prepare().first_stage


def save(path, module, **functions):
    tf.saved_model.save(module, str(path), {name: f.get_concrete_function() for name, f in functions.items()})
    return str(path)
