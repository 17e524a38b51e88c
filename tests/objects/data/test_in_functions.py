"""Datasets, iterators and optionals inside functions, sessions and saved models."""

import numpy as np
import pytest
import tensorflow

import tensorlet

both = pytest.mark.parametrize("tf", [tensorflow, tensorlet], ids=["tensorflow", "tensorlet"])


@both
def test_a_function_takes_iterators_and_datasets(tf):
    traces = []

    @tf.function
    def two(iterator):
        traces.append(iterator)
        first, second = next(iterator), iterator.get_next_as_optional()
        return first["n"], second

    @tf.function
    def total(dataset):
        return dataset.map(lambda item: item["n"] * 2).reduce(np.int64(0), tf.add), dataset.skip(1)

    dataset = tf.data.Dataset.range(3).map(lambda n: {"n": n, "word": "a"})
    for iterator in iter(dataset), iter(dataset):
        first, second = two(iterator)
        assert (int(first), int(second.get_value()["n"])) == (0, 1)
        first, second = two(iterator)
        assert (int(first), bool(second.has_value())) == (2, False)
        with pytest.raises(tf.errors.OutOfRangeError):
            two(iterator)
    assert len(traces) == 1
    doubled, rest = total(dataset)
    assert (int(doubled), [int(item["n"]) for item in rest]) == (6, [1, 2])


@both
def test_a_function_makes_and_captures_iterators(tf):
    outside = iter(tf.data.Dataset.range(10, 99))

    @tf.function
    def sums(x):
        iterator = iter(tf.data.Dataset.from_tensor_slices(x).batch(2))
        return tf.reduce_sum(next(iterator)) + outside.get_next(), iterator.get_next()

    for start, expected in (0, 11), (5, 22):
        total, rest = sums(tf.range(start, start + 3, dtype=tf.int64))
        assert (int(total), rest.numpy().tolist()) == (expected, [start + 2])


@both
def test_optionals_go_round_a_loop(tf):
    """As Keras runs several steps in one call."""
    weight = tf.Variable(0.0)

    @tf.function
    def steps(iterator):
        def body(count, _, following):
            def step():
                return tf.experimental.Optional.from_value(
                    {"sum": weight.assign_add(tf.reduce_sum(following.get_value()))}
                )

            result = step()
            return count + 1, result, tf.cond(count < 2, iterator.get_next_as_optional, lambda: following)

        state = 0, tf.experimental.Optional.empty({"sum": tf.TensorSpec([])}), iterator.get_next_as_optional()
        return tf.while_loop(lambda count, _, following: (count < 3) & following.has_value(), body, state)[1]

    iterator = iter(tf.data.Dataset.from_tensor_slices(np.ones(9, np.float32)).batch(2))
    assert [float(steps(iterator).get_value()["sum"]) for _ in range(2)] == [6, 9]
    assert not steps(iterator).has_value()


def test_a_plan_serves_every_iterator(monkeypatch):
    from tensorlet.runtime.eager.calls import FunctionalOp

    plans, plan = [], FunctionalOp.plan
    monkeypatch.setattr(FunctionalOp, "plan", lambda *args: plans.append(1) or plan(*args))
    first = tensorlet.function(lambda iterator: next(iterator) + 1)
    assert [int(first(iter(tensorlet.data.Dataset.range(n, 9)))) for n in range(4)] == [1, 2, 3, 4]
    assert len(plans) == 1


@both
def test_a_reduction_keeps_its_place_among_assignments(tf):
    scale = tf.Variable(np.int64(1))

    @tf.function
    def totals():
        dataset = tf.data.Dataset.range(4).map(lambda n: n * scale)
        before = dataset.reduce(np.int64(0), tf.add)
        scale.assign(10)
        return dataset.reduce(np.int64(0), tf.add), before

    assert [*map(int, totals())] == [60, 6]


@both
def test_an_optional_has_a_gradient(tf):
    x = tf.constant(3.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.experimental.Optional.from_value((x * x, None)).get_value()[0]
    assert float(tape.gradient(y, x)) == 6


def test_a_compiled_map_sees_assignments(monkeypatch):
    monkeypatch.setattr("tensorlet.runtime.eager.pipelines.COMPILING_COST", 40_000)
    scale = tensorlet.Variable([1.0, 2.0])
    iterator = iter(tensorlet.data.Dataset.range(99, output_type=tensorlet.float32).map(lambda n: n * scale + 1))
    assert [next(iterator).numpy().tolist() for _ in range(6)] == [[n + 1, 2 * n + 1] for n in range(6)]
    scale.assign([0.0, -1.0])
    assert next(iterator).numpy().tolist() == [1, -5]


def test_a_random_stream_goes_on_when_its_map_is_compiled(monkeypatch):
    def drawn(tf):
        return [*tf.data.Dataset.range(9).map(lambda _: tf.random.uniform([], seed=2) * 2).as_numpy_iterator()]

    monkeypatch.setattr("tensorlet.runtime.eager.pipelines.COMPILING_COST", 100_000)
    assert drawn(tensorlet) == drawn(tensorflow)


def test_a_single_element_s_seeded_draws_go_on_from_call_to_call():
    def drawn(tf):
        noise = tf.data.Dataset.range(3).map(lambda _: tf.random.uniform([], seed=2)).batch(3)
        function = tf.function(noise.get_single_element)
        return [function().numpy().tolist() for _ in range(3)]

    assert (found := drawn(tensorlet)) == drawn(tensorflow) and found[0] != found[1]


@both
def test_a_stage_s_function_may_use_python_s_control_flow(tf):
    def steps(n):
        count = 0
        while n > 1:
            n, count = n // 2 if n % 2 == 0 else 3 * n + 1, count + 1
        return count

    dataset = tf.data.Dataset.range(9).filter(lambda n: n > 2 and not n > 6).map(steps)
    assert [*dataset.as_numpy_iterator()] == [7, 2, 5, 8]


@both
def test_iterators_in_a_session(tf):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        count, handle = v1.placeholder(tf.int64, []), v1.placeholder(tf.string, [])
        once = v1.data.Dataset.from_tensor_slices([[7], [8], [9]]).shuffle(3, seed=1).map(lambda x: x * 2)
        fed = v1.data.Dataset.range(count).map(lambda n: tf.cast([n], tf.int32))
        assert (once.output_types, once.output_shapes.as_list()) == (tf.int32, [1])
        with pytest.raises(ValueError, match="Placeholder"):
            fed.make_one_shot_iterator()
        first, second = once.make_one_shot_iterator(), v1.data.make_initializable_iterator(fed)
        either = v1.data.Iterator.from_string_handle(handle, tf.int32, [1]).get_next()
        one, other = session.run([first.string_handle(), second.string_handle()])
        with pytest.raises(tf.errors.FailedPreconditionError):
            session.run(either, {handle: other})
        session.run(second.initializer, {count: 1})
        assert [session.run(either, {handle: h}).item() for h in (one, other, one, one)] == [16, 0, 18, 14]
        with pytest.raises(tf.errors.OutOfRangeError):
            session.run(second.get_next())
        shared = v1.data.Iterator.from_structure(v1.data.get_output_types(fed))
        session.run(shared.make_initializer(fed), {count: 2})
        assert [session.run(shared.get_next()).item() for _ in range(2)] == [0, 1]


def test_a_fetched_element_is_not_the_dataset_s_own():
    v1 = tensorlet.compat.v1
    with tensorlet.Graph().as_default(), v1.Session() as session:
        row = v1.data.Dataset.from_tensor_slices([[1, 2]]).repeat().make_one_shot_iterator().get_next()
        session.run(row)[0] = 9
        assert session.run(row).tolist() == [1, 2]


def model_with_a_pipeline(tf):
    model = tf.Module()
    model.scale = tf.Variable(2.0)

    @tf.function(input_signature=[tf.TensorSpec([None])])
    def serve(x):
        rows = tf.data.Dataset.from_tensor_slices(x).shuffle(4, seed=1).map(lambda v: v * model.scale, 2)
        rows = rows.interleave(lambda v: tf.data.Dataset.from_tensors([v]).repeat(2), 2, num_parallel_calls=2)
        rows = rows.filter(lambda v: v[0] > 0).cache().padded_batch(99, [2]).prefetch(1)
        return next(iter(rows.with_options(tf.data.Options())))

    model.serve = serve
    model.count = tf.function(
        lambda dataset: (dataset.cardinality(), tf.experimental.Optional.from_value(1)),
        input_signature=[tf.data.DatasetSpec(tf.TensorSpec([], tf.int64))],
    )
    return model


@pytest.mark.parametrize(("writer", "reader"), [(tensorflow, tensorlet), (tensorlet, tensorflow)])
def test_each_runs_the_other_s_saved_pipeline(tmp_path, writer, reader):
    x = np.arange(5, dtype=np.float32)
    model = model_with_a_pipeline(writer)
    writer.saved_model.save(model, str(tmp_path), model.serve)
    loaded = reader.saved_model.load(str(tmp_path))
    np.testing.assert_array_equal(loaded.serve(x), model.serve(x))
    count, optional = loaded.count(reader.data.Dataset.range(5))
    assert (int(count), int(optional.get_value())) == (5, 1)
