import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format

from tensorlet.base import errors
from tensorlet.core import dtypes
from tensorlet.core.context import Environment
from tensorlet.formats import messages
from tensorlet.graph.exporting import export_graph
from tensorlet.graph.form import Function
from tensorlet.graph.importing import Importer, import_graph
from tensorlet.runtime.plan.plans import Plan

X = "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }"
FLOAT = "attr { key: 'T' value { type: DT_FLOAT } }"


def parse(text):
    return text_format.Parse(text, messages.GraphDef())


def run(importer, fetch, feed, value):
    outputs = [importer.output(fetch)]
    return Plan(Function("test", importer.graph, [importer.output(feed)], outputs), Environment()).run([value])[0]


def test_tensorflow_runs_what_was_imported_and_exported():
    @tf.function
    def outer(x):
        _, y = tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, tf.split(y, 2)[1] * [2.0, 3.0]), (0, x))
        return tf.cond(y[0] > 0, lambda: tf.nn.top_k(y)[0], lambda: tf.nn.leaky_relu(y[:1], 0.3))

    traced = outer.get_concrete_function(tf.TensorSpec([2]))
    graph = import_graph(messages.GraphDef.FromString(traced.graph.as_graph_def().SerializeToString()))
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(export_graph(graph).SerializeToString()), name="")
        got = [session.run("Identity:0", {"x:0": x}) for x in ([1, 2], [1, -2])]
    np.testing.assert_array_equal(got, [traced(tf.constant(x)) for x in ([1.0, 2.0], [1.0, -2.0])])


def test_a_function_with_attrs_and_lists_called_by_its_name():
    template = "attr { key: 'T' value { placeholder: 'T' } } attr { key: 'N' value { placeholder: 'N' } }"
    importer = Importer(
        parse(f"""{X}
        node {{ name: 'y' op: 'Total' input: ['x', 'x', 'x'] {FLOAT} attr {{ key: 'N' value {{ i: 3 }} }} }}
        node {{ name: 'z' op: 'Total' input: ['y', 'y:1'] {FLOAT} }}
        library {{ function {{
          signature {{
            name: 'Total' input_arg {{ name: 'terms' type_attr: 'T' number_attr: 'N' }}
            output_arg {{ name: 'total' type_attr: 'T' }} output_arg {{ name: 'first' type_attr: 'T' }}
            attr {{ name: 'T' type: 'type' }} attr {{ name: 'N' type: 'int' default_value {{ i: 2 }} }}
          }}
          node_def {{ name: 'add' op: 'AddN' input: 'terms' {template} }}
          ret {{ key: 'total' value: 'add:sum' }} ret {{ key: 'first' value: 'terms:0' }}
        }} }}""")
    )
    assert run(importer, "z", "x", np.array(2, np.float32)) == 8


def test_an_unknown_op_matters_only_if_it_must_run():
    importer = Importer(
        parse(f"node {{ name: 'x' op: 'Mystery' }} node {{ name: 'y' op: 'Neg' input: 'x:1' {FLOAT} }}")
    )
    assert run(importer, "y", "x:1", np.array(2, np.float32)) == -2
    with pytest.raises(errors.UnimplementedError, match="Mystery"):
        Plan(Function("test", importer.graph, [], [importer.output("y")]), Environment()).run([])


@pytest.mark.parametrize(("producer", "rank"), [(21, None), (22, 0)])
def test_an_old_placeholder_of_empty_shape_takes_anything(producer, rank):
    text = X[:-1] + f"attr {{ key: 'shape' value {{ shape {{}} }} }} }} versions {{ producer: {producer} }}"
    assert import_graph(parse(text)).node("x").attrs["shape"].rank == rank


@pytest.mark.parametrize(
    ("node", "words"),
    [
        (f"op: 'Neg' input: 'ghost' {FLOAT}", "unknown input 'ghost'"),
        (f"op: 'Neg' input: 'x:1' {FLOAT}", "no output '1'"),
        (f"op: 'Neg' {FLOAT}", "0 input"),
        ("op: 'Neg' input: 'x'", "missing the attr 'T'"),
        ("op: 'Neg' input: 'x' attr { key: 'T' value { type: DT_INT32 } }", "is float32, where int32"),
        ("op: 'Neg' input: 'x' attr { key: 'T' value { i: 1 } }", "bad attr 'T'"),
    ],
)
def test_a_bad_node_is_named_and_spoils_nothing(node, words):
    importer = Importer(parse(f"{X} node {{ name: 'bad' {node} }}"))
    with pytest.raises(errors.InvalidArgumentError, match=words) as caught:
        importer.node("bad")
    assert "'bad'" in caught.value.message and not importer.graph.nodes
    assert importer.output("x").dtype is dtypes.float32


def test_a_long_chain_needs_no_recursion():
    graph_def = parse(X)
    for index in range(5000):
        graph_def.node.add(name=str(index), op="Neg", input=[graph_def.node[-1].name], attr={"T": {"type": 1}})
    importer = Importer(graph_def)
    importer.node("4999")
    assert len(importer.graph.nodes) == 5001
