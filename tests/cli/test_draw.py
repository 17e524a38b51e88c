"""`tensorlet show --graph`, judged by the SVG that it writes."""

import random
import re
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

import pytest

from tensorlet.formats import messages

SVG = "{http://www.w3.org/2000/svg}"


def write_graph(nodes):
    """Each node is a name and its inputs. `x` is the placeholder."""
    graph = messages.GraphDef(versions={"producer": 1000})
    x = graph.node.add(name="x", op="Placeholder")
    x.attr["dtype"].type = 1
    x.attr["shape"].shape.dim.add(size=7)
    for name, *inputs in nodes:
        graph.node.add(name=name, op="Relu" if len(inputs) == 1 else "AddV2", input=inputs).attr["T"].type = 1
    Path("graph.pb").write_bytes(graph.SerializeToString())


def residual(stages, blocks):
    nodes = [("start", "x")]
    for stem in (f"net/stage{stage}_block{block}" for stage in range(stages) for block in range(blocks)):
        skipped = nodes[-1][0]
        for name in ("1_conv/op", "1_bn/op", "2_conv/op", "2_bn/op"):
            nodes.append((f"{stem}_{name}", nodes[-1][0]))
        nodes.append((f"{stem}_add/op", nodes[-1][0], skipped))
    return nodes


def draw(cli, *arguments):
    outcome = cli("show", *arguments, "--graph", "out.svg")
    assert outcome.status == 0, outcome.err
    return ElementTree.parse("out.svg").getroot()


def names(root):
    return [group.find(f"{SVG}text").text for group in root.iter(f"{SVG}g")]


def check_clear(root):
    """No box overlaps another, and no edge enters one. Edges are sampled along their lines and curves."""
    sides = "x", "y", "width", "height"
    boxes = [[float(g.findall(f"{SVG}rect")[-1].get(side)) for side in sides] for g in root.iter(f"{SVG}g")]
    points = [(x + w * t, y + h / 2) for x, y, w, h in boxes for t in (0, 1)]
    for path in root.findall(f"{SVG}path"):
        x0, y0, y1, _, half, _, _, x1, y2, y3 = map(float, re.findall(r"-?\d+", path.get("d")))
        assert y0 < y1 <= half <= y2 <= y3
        points += [(x0, (y0 + y1) / 2), (x0, y0 + 5), (x0, y1), ((x0 + x1) / 2, half), (x1, y2)]
    assert not [(a, b) for a, b in points for x, y, w, h in boxes if x < a < x + w and y < b < y + h]


def test_stems_fold_to_the_budget_and_open_on_request(cli):
    write_graph(residual(4, 10))
    assert "net/stage1_block2*" in names(draw(cli, "graph.pb"))
    assert sorted(names(draw(cli, "graph.pb", "--depth", "2")))[:2] == ["net/stage0*", "net/stage1*"]
    root = draw(cli, "graph.pb", "--depth", "2", "--open", "stage1_block2")
    assert {"net/stage0*", "net/stage1_block1*", "net/stage1_block2_1*", "net/stage1_block2_add/op"} <= {*names(root)}
    check_clear(root)
    cli("show", "graph.pb", "--graph", "out.svg", "--open", "stage1_blok2").refused("Did you mean", "stage1_block2")


def test_a_signature_has_its_calls_inlined_and_its_weights_folded(cli, model):
    root = draw(cli, model, "-s", "mixed")
    assert names(root) == ["x", "MatMul", "Relu", "SerializeTensor", "y"]
    texts = [text.text for text in root.iter(f"{SVG}text")]
    assert {"?\N{MULTIPLICATION SIGN}3", "MatMul \N{MIDDLE DOT} 6 weights", "output, string"} <= {*texts}


@pytest.mark.parametrize("seed", range(8))
def test_edges_stay_clear_of_boxes(cli, seed):
    rng, nodes = random.Random(seed), [("x",)]
    for index in range(60):
        inputs = [rng.choice(nodes[-12:])[0] for _ in range(rng.randint(1, 2))]
        nodes.append((f"{rng.choice('ab')}{index // 9}{rng.choice('/_')}{'n' * rng.randint(1, 20)}_{index}", *inputs))
    write_graph(nodes[1:])
    check_clear(draw(cli, "graph.pb", *(["--depth", "1"] if seed % 2 else [])))


def test_names_stay_text(cli):
    name = '</text><script>a&"]]>\x1b'
    write_graph([(name, "x"), ("last", name)])
    root = draw(cli, "graph.pb")
    assert name.replace("\x1b", r"\x1b") in names(root)
    assert {element.tag.removeprefix(SVG) for element in root.iter()} <= {
        "svg", "style", "marker", "path", "rect", "text", "g", "title"
    }  # fmt: skip


def test_a_long_chain_without_scopes(cli):
    write_graph([(f"n{index}", f"n{index - 1}" if index else "x") for index in range(3000)])
    assert 20 < len(names(draw(cli, "graph.pb"))) <= 100
    cli("show", "graph.pb", "--graph", "out.svg", "--depth", "9").refused("3,002 boxes", "limit is 2,000")


def test_unknown_ops_and_bad_options(cli, graph):
    assert {"first", "second"} <= {*names(draw(cli, graph, "--fetch", "exotic"))}
    cli("show", graph, "--graph", "out.png").refused(".svg")
    cli("show", graph, "--depth", "2").refused("--graph")


@pytest.mark.parametrize("version", [1, 2])
def test_a_loop_is_a_scope_between_its_state_and_its_end(cli, version):
    import tensorflow as tf
    from tensorflow.python.ops import control_flow_util

    with tf.Graph().as_default() as graph:
        x, w = tf.compat.v1.placeholder(tf.float32, [2, 2], "x"), tf.constant([[1.0, 2], [3, 4]])
        loop = tf.while_loop if version == 2 else tf.compat.v1.while_loop
        with mock.patch.object(control_flow_util, "ENABLE_CONTROL_FLOW_V2", version == 2):
            y = loop(lambda i, _: i < 3, lambda i, h: (i + 1, tf.tanh(h @ w + x)), [0, tf.zeros([2, 2])], name="rnn")[1]
        tf.nn.relu(y, "y")
    Path("graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    assert any(op.type == "Enter" for op in graph.get_operations()) == (version == 1)
    notes = [g.findall(f"{SVG}text")[1].text for g in draw(cli, "graph.pb", "--fetch", "y").iter(f"{SVG}g")]
    ops = [note.split()[0].removeprefix("Stateless") for note in notes]
    assert ops == ["input,", "loop", "MatMul", "AddV2", "Tanh", "While", "Relu", "output,"]
