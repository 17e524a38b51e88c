import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_library

from tests.ops.harness import suite
from tests.ops.records import record, scenario
from tests.version1 import check, old_graph, reference, v1

raw = tf.raw_ops


def variable(value):
    """A reference that is assigned before it is used."""
    return raw.Assign(ref=raw.VariableV2(shape=value.shape, dtype=tf.as_dtype(value.dtype)), value=value)


def for_each_dtype(g, build, choices=(True, False), dtype=tf.bool):
    """`build(choice, make)` for every dtype, run with each choice fed. `make()` gives a tensor or a reference."""
    source = variable if g.op.startswith("Ref") else tf.constant
    kinds = g.dtypes() or [np.dtype(np.float32), np.dtype(object)]  # TensorFlow lists no CPU kernel for NextIteration

    def steps():
        choice = v1.placeholder(dtype, [])
        fetches = [build(choice, lambda kind=kind: source(g.array((2,), kind))) for kind in kinds]
        return [(fetches, {choice: value}) for value in choices]

    return scenario(old_graph(steps))


def ops_of(g, *names):
    return [getattr(raw, "Ref" * g.op.startswith("Ref") + name) for name in names]


@record("Switch", "Merge", "RefSwitch", "RefMerge", "RefIdentity")
def _(g):
    switch, merge, identity = ops_of(g, "Switch", "Merge", "Identity")

    def choose(choice, make):
        sides = [identity(input=switch(data=make(), pred=choice)[port]) for port in (1, 0)]
        return [tf.identity(result) for result in merge(inputs=sides)]

    yield for_each_dtype(g, choose)


@record("_SwitchN")
def _(g):
    def choose(choice, make):
        sides = op_def_library.apply_op("_SwitchN", data=make(), output_index=choice, num_outs=3, name="switch")
        return list(raw.Merge(inputs=sides))

    yield for_each_dtype(g, choose, (0, 1, 2, 7, -1), tf.int32)


@record("RefSelect")
def _(g):
    def choose(choice, make):
        return tf.identity(raw.RefSelect(index=choice, inputs=[make(), make()]))

    yield for_each_dtype(g, choose, (0, 1), tf.int32)
    yield scenario(lambda: [raw.RefSelect(index=2, inputs=[variable(g.array((2,)))])], fails=True)


@record("Enter", "Exit", "NextIteration", "RefEnter", "RefExit", "RefNextIteration")
def _(g):
    def carry(value, test, frame, enter, merge, switch, advance, leave, change=lambda x: x):
        entered = enter(data=value, frame_name=frame)
        merged = merge(inputs=[entered, entered])[0]
        done, more = switch(data=merged, pred=test(merged))
        merged.op._update_input(1, advance(data=change(more)))
        return leave(data=done)

    def loop(rounds, make):
        names, frame, tests = (
            ("Enter", "Merge", "Switch", "NextIteration", "Exit"),
            rounds.graph.unique_name("loop"),
            [],
        )
        one = raw.Enter(data=1, frame_name=frame, is_constant=True)

        def test(count):
            tests.append(raw.LoopCond(input=count >= one))
            return tests[0]

        count = carry(rounds, test, frame, *(getattr(raw, name) for name in names), lambda count: count - one)
        return [count, tf.identity(carry(make(), lambda _: tests[0], frame, *ops_of(g, *names)))]

    yield for_each_dtype(g, loop, (0, 3), tf.int32)


@record("LoopCond")
def _(g):
    yield scenario(old_graph(lambda: [tf.while_loop(lambda x: x < 100.0, lambda x: [x * 3], [np.float32(2)])]))


@record("ControlTrigger")
def _(g):
    def build():
        choice, count = v1.placeholder(tf.bool, []), reference(0)
        with tf.control_dependencies([v1.assign_add(count, raw.Switch(data=1, pred=choice)[1])]):
            trigger = raw.ControlTrigger()
        with tf.control_dependencies([trigger]):
            result = count + 10
        return [count.initializer, *((result, {choice: value}) for value in (False, True, True, False))]

    yield scenario(build)


def test_a_lowered_case_is_raised():
    def build():
        choice, x = v1.placeholder(tf.int32, []), tf.constant([1.0, 2.0])
        sides = op_def_library.apply_op("_SwitchN", data=x, output_index=choice, num_outs=3, name="switch")
        merged = raw.Merge(inputs=[sides[2] * 2, -sides[0], sides[1][:1]])
        return [(list(merged), {choice: value}) for value in (0, 1, 2, 3, -1)]

    assert "Case" in check(build)


def test_a_merge_that_waits_for_its_branches_is_raised():
    def build():
        choice, total = v1.placeholder(tf.bool, []), v1.Variable(1, use_resource=True)
        sides = [tf.identity(side) for side in raw.Switch(data=tf.constant(5), pred=choice)]
        effects = [total.assign_add(sides[0], read_value=False), total.assign(-sides[1], read_value=False)]
        with tf.control_dependencies(effects):
            done = raw.Merge(inputs=sides)[0]
        with tf.control_dependencies([done]):
            after = total.read_value()
        return [total.initializer, *((after, {choice: value}) for value in (False, True, False))]

    assert "If" in check(build)


test_op = suite(__name__)
