import re

import numpy as np
import tensorflow as tf

from tests.ops.harness import suite
from tests.ops.records import record, scenario
from tests.version1 import old_graph

raw = tf.raw_ops
STEPS = ("", "Write", "Read", "Size", "Close", "Gather", "Scatter", "Concat", "Split", "Grad")


class Array:
    """A TensorArray of any version that threads its flow. With `dynamic_size` it is never run as a list."""

    def __init__(self, version, size, dtype=tf.float32, **attrs):
        self.version, self.dtype = version, dtype
        if version != "V3":  # only old graphs may hold it, and importing one makes this graph as old
            tf.import_graph_def(tf.compat.v1.GraphDef(versions={"producer": 24 if version else 15}))
        made = getattr(raw, f"TensorArray{version}")(size=size, dtype=dtype, **attrs)
        self.handle, self.flow = made if version == "V3" else (made, tf.constant(0.0))

    def ask(self, step, **arguments):
        return getattr(raw, f"TensorArray{step}{self.version}")(handle=self.handle, flow_in=self.flow, **arguments)

    def change(self, step, **arguments):
        self.flow = self.ask(step, **arguments)
        return self

    def write(self, index, value):
        return self.change("Write", index=index, value=value)

    def read(self, index):
        return self.ask("Read", index=index, dtype=self.dtype)

    def gather(self, indices, **attrs):
        return self.ask("Gather", indices=np.int32(indices), dtype=self.dtype, **attrs)

    def concat(self, **attrs):
        return list(self.ask("Concat", dtype=self.dtype, **attrs))

    def gradient(self):
        made = self.ask("Grad", source="gradients")
        self.handle, self.flow = made if self.version == "V3" else (made, self.flow)
        return self

    def close(self):
        with tf.control_dependencies([self.flow]):
            closed = getattr(raw, f"TensorArrayClose{self.version}")(handle=self.handle)
        with tf.control_dependencies([closed]):
            self.flow = tf.identity(self.flow)
        return self

    def after(self, value):
        with tf.control_dependencies([value]):
            self.flow = tf.identity(self.flow)
        return self


def uses(step, x, new):
    match step:
        case "" | "Write" | "Read":
            unwritten = [] if x.dtype == tf.string else [new(2, element_shape=[2]).read(1)]
            return [new(2).write(1, x).write(0, x[0]).read(1), *unwritten]
        case "Size":
            return [new(2).ask("Size"), new(1, dynamic_size=True).write(4, x).ask("Size")]
        case "Close":
            return [new(2).write(0, x).close().flow]
        case "Gather" | "Scatter":
            filled = new(4).change("Scatter", indices=[3, 0, 1], value=x)
            return [filled.gather([1, 3]), new(0).gather([], element_shape=[2])]
        case "Pack" | "Unpack":
            return [new(3).change("Unpack", value=x).ask("Pack", dtype=x.dtype)]
        case "Concat":
            return [new(2).write(0, x).write(1, x[:1]).concat(), new(0).concat(element_shape_except0=[2])[0]]
        case "Split":
            return [new(3).change("Split", value=x, lengths=[2, 0, 1]).concat()]


def misuses(step, new):
    def read_twice():
        array = new(1, dynamic_size=True).write(0, 1.0)
        return array.after(array.read(0)).read(0)

    return {
        "": [lambda: new(-1).ask("Size")],
        "Write": [
            lambda: new(1).write(1, 1.0).ask("Size"),
            lambda: new(1, dynamic_size=True).write(0, 1.0).write(0, 2.0).ask("Size"),
        ],
        "Read": [read_twice, lambda: new(1).read(0), lambda: new(1).write(0, 1.0).read(1)],
        "Close": [lambda: new(1).close().ask("Size")],
        "Gather": [
            lambda: new(2).write(0, [1.0]).write(1, [1.0, 2.0]).gather([0, 1]),
            lambda: new(0, dynamic_size=True).gather([]),
        ],
        "Scatter": [lambda: new(1).change("Scatter", indices=[0, 1], value=[1.0, 2.0]).ask("Size")],
        "Unpack": [lambda: new(3).change("Unpack", value=[1.0, 2.0]).ask("Size")],
        "Concat": [lambda: new(1).write(0, 1.0).concat()],
        "Split": [lambda: new(3).change("Split", value=[1.0, 2.0], lengths=[1, 1]).ask("Size")],
    }.get(step, [])


@record(*(f"TensorArray{step}{version}" for step in STEPS for version in ("", "V2", "V3")))
@record("TensorArrayPack", "TensorArrayUnpack")
def _(g):
    step, version = re.fullmatch(r"TensorArray(.*?)(V.|)", g.op).groups()

    def maker(dtype, **fixed):
        return lambda size, **attrs: Array(version, size, tf.as_dtype(dtype), **fixed | attrs)

    @old_graph
    def build():
        attr = (
            "T" if step in ("Write", "Scatter", "Split", "Unpack") else None if step in ("Size", "Close") else "dtype"
        )
        return [
            [
                uses(step, tf.constant(g.array((3, 2), dtype)), maker(dtype, dynamic_size=grows))
                for grows in (False, True)
            ]
            for dtype in (g.dtypes(attr) if attr else [np.dtype(np.float32)])
        ]

    @old_graph
    def gradients():
        forward = maker(np.float32)(3).write(0, [1.0, 2.0]).write(1, [3.0])
        summed = forward.gradient().write(0, [1.0, 1.0]).write(0, [0.5, 2.0]).write(2, [4.0])
        return [[summed.read(index) for index in range(3)]]

    yield scenario(gradients if step == "Grad" else build)
    for misuse in misuses(step, maker(np.float32)):
        yield scenario(old_graph(lambda misuse=misuse: [misuse()]), fails=True)


@record("TensorArrayGradWithShape")
def _(g):
    def build():
        array = Array("V3", 2).write(0, [1.0, 2.0]).write(1, [3.0, 4.0])
        array.handle, array.flow = raw.TensorArrayGradWithShape(
            handle=array.handle, flow_in=array.flow, shape_to_prepend=[3], source="gradients"
        )
        return [array.write(1, g.array((3, 2))).gather([0, 1])]

    yield scenario(build)


@record(*(f"Stack{step}{version}" for step in ("", "Push", "Pop", "Close") for version in ("", "V2")))
def _(g):
    version = "V2" if g.op.endswith("V2") else ""
    push, pop, close = (getattr(raw, f"Stack{step}{version}") for step in ("Push", "Pop", "Close"))

    def through(values, pops, limit=-1):
        dtype = tf.as_dtype(values.dtype)
        handle = raw.StackV2(max_size=limit, elem_type=dtype) if version else raw.Stack(elem_type=dtype)
        steps = [lambda value=value: push(handle=handle, elem=value) for value in values]
        steps += [lambda: pop(handle=handle, elem_type=dtype)] * pops + [lambda: close(handle=handle)]
        results = []
        for step in steps:
            with tf.control_dependencies(results[-1:]):
                results.append(step())
        return results

    name = "T" if "Push" in g.op else "elem_type"
    kinds = [np.dtype(np.float32)] if "Close" in g.op else g.dtypes(name)
    yield scenario(lambda: [through(g.array((2, 3), dtype), 2) for dtype in kinds])
    yield scenario(lambda: [through(g.array((1, 3)), 2)], fails=True)
    if version and "Pop" not in g.op:
        yield scenario(lambda: [through(g.array((2, 3)), 0, limit=1)], fails=True)


test_op = suite(__name__)
