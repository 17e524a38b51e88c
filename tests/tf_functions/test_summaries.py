"""The same programs must write the same events, and TensorBoard must read them."""

import io

import numpy as np
import pytest
import tensorflow
from PIL import Image
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

import tensorlet
from tests.objects.support import compare, failure, numbers


def contents(data):
    return np.asarray(Image.open(io.BytesIO(data))) if data.startswith(b"\x89PNG") else data


def events(folder):
    """As TensorFlow reads them. PNG files are compared by their pixels."""
    (path,) = folder.iterdir()
    found = [path.suffix == ".v2"]
    for event in tensorflow.compat.v1.train.summary_iterator(str(path)):
        if event.graph_def:
            found.append(
                "MatMul" in {node.op for node in tensorflow.compat.v1.GraphDef.FromString(event.graph_def).node}
            )
        for value in event.summary.value:
            tensor = (
                tensorflow.make_ndarray(value.tensor) if value.HasField("tensor") else np.float32(value.simple_value)
            )
            data = [tensor.shape, *map(contents, tensor.flat)] if tensor.dtype == object else np.asarray(tensor)
            found.append([event.step, value.tag, value.metadata.SerializeToString(), value.histo.num, data])
    return found


def every_kind(tf, step):
    summary = tf.summary
    yield summary.scalar("loss", 0.5, step, description="*it*"), summary.scalar("a count!", tf.constant(3), step)
    yield summary.text("note", "é", step), summary.text("table", [["a", "b"], ["c", "d"]], step)
    for data in (numbers(7, 9), [2, 2], [], [1, 5, 9]):
        yield summary.histogram("spread", data, step), summary.histogram("few", data, step, buckets=4)
    yield summary.histogram("none", [1.0], step, buckets=0)
    for count in (0, 2):
        yield summary.image("pictures", numbers(3, 4, 5, 3) * 2, step, max_outputs=count)
        yield summary.audio("sounds", numbers(3, 8, 2), 8000, step, max_outputs=count)
    with tf.name_scope("outer"), summary.experimental.summary_scope("inner") as (tag, _):
        yield summary.write(tag, lambda: tf.range(3), step), summary.scalar("deep", 1.0, step)
    raw = tf.compat.v1.Summary(value=[{"tag": "raw", "simple_value": 2.0}])
    yield summary.experimental.write_raw_pb(raw.SerializeToString(), step)


@pytest.mark.parametrize("traced", [False, True])
def test_every_kind(tmp_path, traced):
    def program(tf):
        def write(step):
            return list(every_kind(tf, step))

        with tf.summary.create_file_writer(str(tmp_path / tf.__name__)).as_default():
            yield (tf.function(write) if traced else write)(tf.constant(7, tf.int64))
        yield events(tmp_path / tf.__name__)

    compare(program)
    board = EventAccumulator(str(tmp_path / "tensorlet")).Reload()
    tags = {plugin: set(board.PluginTagToContent(plugin)) for plugin in ("histograms", "images", "audio", "text")}
    assert tags == {
        "histograms": {"spread", "few", "none"},
        "images": {"pictures"},
        "audio": {"sounds"},
        "text": {"note", "table"},
    }
    assert [(x.step, float(tensorflow.make_ndarray(x.tensor_proto))) for x in board.Tensors("loss")] == [(7, 0.5)]


def test_when_and_where_they_are_written(tmp_path):
    def program(tf):
        summary, step = tf.summary, tf.Variable(0, dtype=tf.int64)
        first, second = (summary.create_file_writer(str(tmp_path / tf.__name__ / name)) for name in "ab")
        yield summary.scalar("nowhere", 1.0, 0), summary.should_record_summaries()

        @tf.function
        def steps():
            with first.as_default(), summary.record_if(lambda: step % 2 == 0):
                for i in tf.range(5):
                    summary.scalar("even", i, step)
                    step.assign_add(1)

        steps(), steps()
        with first.as_default(step):
            with second.as_default(40), summary.create_noop_writer().as_default():
                yield summary.scalar("inner", 2.0), summary.experimental.get_step()
            with summary.record_if(False):
                yield summary.scalar("off", 3.0), summary.should_record_summaries()
            yield summary.scalar("outer", 4.0), summary.should_record_summaries()
            yield failure(summary.scalar, "vector", [1.0, 2.0]), failure(summary.scalar, "steps", 1.0, [1, 2])
            yield summary.graph(tf.function(lambda: tf.eye(2) @ tf.eye(2)).get_concrete_function().graph)
        with second.as_default():
            yield failure(summary.scalar, "no step", 1.0), summary.experimental.get_step()
        summary.flush(first), second.close(), second.close()
        yield failure(second.set_as_default), [events(tmp_path / tf.__name__ / name) for name in "ab"]

    compare(program)


def test_the_graphs_of_functions_that_ran(tmp_path):
    def program(tf):
        product, x = tf.function(lambda x: x @ x), tf.eye(2)
        product(x), product(x)
        yield failure(tf.summary.trace_export, "early", 0)
        tf.summary.trace_on()
        tf.function(lambda x: x @ x + 1)(x) if tf is tensorflow else product(x)
        with tf.summary.create_file_writer(str(tmp_path / tf.__name__)).as_default():
            tf.summary.trace_export("run", 3)
        _, (*described, (_, data)) = events(tmp_path / tf.__name__)
        (graphs,) = tensorflow.compat.v1.RunMetadata.FromString(data).function_graphs
        yield described, "MatMul" in {node.op for node in graphs.pre_optimization_graph.node}

    compare(program)


def test_version_1(tmp_path):
    def program(tf):
        v1, folder = tf.compat.v1, tmp_path / tf.__name__
        with tf.Graph().as_default() as graph, v1.Session() as session:
            yield v1.summary.merge_all()
            x = v1.placeholder(tf.float32, [2, 2])
            with tf.name_scope("layer"):
                v1.summary.scalar("the sum", tf.reduce_sum(x @ x)), v1.summary.scalar("the sum", x[0, 0])
            v1.summary.histogram("x", x, family="all"), v1.summary.text("words", tf.constant("some"))
            v1.summary.image("image", x[None, :, :, None]), v1.summary.audio("sound", x, 8000)
            with v1.summary.FileWriter(str(folder), graph) as writer:
                writer.add_summary(session.run(v1.summary.merge_all(), {x: numbers(2, 2)}), np.int64(4))
                writer.add_summary(v1.Summary(value=[v1.Summary.Value(tag="by hand", simple_value=1.5)]))
        yield [[*x[:2], *x[3:]] if isinstance(x, list) else x for x in events(folder)]
        yield [event.step for event in v1.train.summary_iterator(str(next(folder.iterdir()))) if event.summary.value]

    compare(program)


def test_the_profiler_says_that_it_records_nothing(tmp_path, caplog):
    profiler = tensorlet.profiler.experimental
    with profiler.Profile(str(tmp_path)), profiler.Trace("step", step_num=1):
        assert failure(profiler.start, "") == "AlreadyExistsError"
    assert failure(profiler.stop) == "UnavailableError"
    assert "writes no profile" in caplog.text and not list(tmp_path.iterdir())
