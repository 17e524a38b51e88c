"""Mutations of a graph's structure: attrs, shapes, edges, constants, ops, dtypes and function bodies."""

from collections import defaultdict
from contextlib import suppress
from functools import cache

import numpy as np

import tensorlet.ops  # noqa: F401  (registers the kernels)
from tensorlet.base import errors
from tensorlet.core import dtypes, registry
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signatures import signature
from tensorlet.formats import messages, tensor_proto
from tests.fuzz import values
from tests.fuzz.seeds import add_constant, add_node, may_be_fed

STRUCTURAL = ("Const", "Placeholder", "Identity", "NoOp")
HANDLES = [
    ("VarHandleOp", {"dtype": dtypes.float32, "shape": TensorShape([2])}),
    ("HashTableV2", {"key_dtype": dtypes.string, "value_dtype": dtypes.int64}),
    ("FIFOQueueV2", {"component_types": [dtypes.float32]}),
    ("OptionalNone", {}),
]


@cache
def _families():
    """The ops that have like arguments, and so can stand in for each other."""
    groups = defaultdict(list)
    for op in registry.all_ops():
        facts = signature(op)
        if not op.startswith(("Xla", "Collective")):
            sides = [[(a.type, a.type_attr, a.number_attr) for a in side] for side in (facts.inputs, facts.outputs)]
            groups[repr([sides, sorted(name for name, attr in facts.attrs.items() if not attr.has_default)])].append(op)
    return {op: group for group in groups.values() for op in group}


class Mutator:
    """Changes `graph` and `calls` in place. `donors` are one-op seeds to graft on."""

    def __init__(self, rng, graph, calls, donors):
        self.rng, self.graph, self.calls, self.donors = rng, graph, calls, donors

    def mutate(self):
        """Returns the name of what it did."""
        weights = {
            self.feed: 16, self.extent: 10, self.vary: 8, self.freeze: 8, self.constant: 10, self.attr: 14,
            self.dtype: 5, self.op: 8, self.edge: 6, self.graft: 14, self.inflate: 3,
            self.extreme: 6, self.handle: 4, self.function: 4, self.field: 4,
        }  # fmt: skip
        for _ in range(100):
            (change,) = self.rng.choices(list(weights), list(weights.values()))
            with suppress(IndexError, errors.OpError):  # nothing to choose from, or an earlier change is in the way
                change()
                return change.__name__
        return "nothing"

    def _body(self):
        bodies = [self.graph.node, *(function.node_def for function in self.graph.library.function)]
        return self.rng.choice([body for body in bodies if body])

    def _node(self, wanted=lambda node: node.op not in STRUCTURAL):
        return self.rng.choice([node for node in self._body() if wanted(node)])

    def _feed(self):
        feeds = self.rng.choice(self.calls)[1]
        return feeds, self.rng.choice(sorted(feeds))

    def _placeholder(self, name):
        return self.rng.choice([n for n in self.graph.node if f"{n.name}:0" == name and n.op == "Placeholder"])

    def feed(self):
        feeds, name = self._feed()
        if may_be_fed(array := values.mutate_array(self.rng, feeds[name])):
            feeds[name] = array

    def extreme(self):
        """Makes a size, a count or an index very large."""
        large = self.rng.choice([3000, 10**5, 10**7, 2**31 - 1])
        if self.rng.random() < 0.6:
            feeds, name = self._feed()
            array = feeds[name].copy()
            places = range(array.size if array.dtype.kind == "i" else 0)
            array.flat[self.rng.choice([self.rng.choice(places), slice(None)])] = values.wrapped(large, array.dtype)
            feeds[name] = array
            return
        attrs = self._node().attr
        attr = self.rng.choice([attrs[key] for key in sorted(attrs) if attrs[key].i or attrs[key].list.i])
        if attr.i:
            attr.i = large
        else:
            attr.list.i[self.rng.randrange(len(attr.list.i))] = large

    def _stretched(self, feeds, old):
        """Changes one extent wherever it occurs, so that the inputs may still fit together."""
        new = self.rng.choice([2, 3, 5, 8, 9, 16, 17, 31, 48, 67, 1, 0])
        shapes = {name: [new if n == old else n for n in x.shape] for name, x in feeds.items()}
        return {
            name: values.resized(x, shapes[name]) if np.prod(shapes[name]) < 1e5 else x for name, x in feeds.items()
        }

    def extent(self):
        feeds, name = self._feed()
        feeds.update(self._stretched(feeds, self.rng.choice(feeds[name].shape)))

    def vary(self):
        """Further calls with other extents or values, which the compiler makes symbols of."""
        fetches, feeds = self.calls[-1]
        name = self.rng.choice(sorted(feeds))
        old = self.rng.choice([*feeds[name].shape, None])
        for _ in range(2):
            changed = self._stretched(feeds, old) if old else {name: values.mutate_array(self.rng, feeds[name])}
            if all(map(may_be_fed, changed.values())):
                self.calls.append((fetches, feeds | changed))

    def _replace(self, node, replacement):
        replacement.name = node.name
        node.CopyFrom(replacement)
        for _, feeds in self.calls:
            feeds.pop(f"{node.name}:0", None)

    def freeze(self):
        feeds, name = self._feed()
        node = self._placeholder(name)
        dtype = tensor_proto.read_dtype(node.attr["dtype"].type)
        if dtype.is_numpy_compatible and dtype.storage == feeds[name].dtype:
            self._replace(node, add_constant(messages.GraphDef(), "", feeds[name], dtype))

    def inflate(self):
        """A few bytes that stand for a large constant."""
        if self.rng.random() < 0.7:
            self.freeze()
        tensor = self._node(lambda node: node.op == "Const").attr["value"].tensor
        dtype, first = tensor_proto.read_dtype(tensor.dtype), self._array(tensor).reshape(-1)[:1]
        dim = self.rng.choice(tensor.tensor_shape.dim)
        dim.size = self.rng.choice([300, 4097, 65536, 10**6, 2**31, 2**40])
        tensor.ClearField("tensor_content")
        tensor_proto.list_values(first, dtype, tensor)

    def _array(self, tensor):
        if np.prod([float(dim.size) for dim in tensor.tensor_shape.dim]) > 50_000:
            raise IndexError
        return tensor_proto.to_array(tensor)

    def constant(self):
        tensor = self._node(lambda node: node.op == "Const").attr["value"].tensor
        array = values.mutate_array(self.rng, self._array(tensor))
        tensor.CopyFrom(tensor_proto.from_array(array, tensor_proto.read_dtype(tensor.dtype)))

    def attr(self):
        node = self._node()
        keys = [key for key in sorted(node.attr) if key[:1] != "_" and not node.attr[key].type]
        values.mutate_message(self.rng, node.attr[self.rng.choice(keys)], self._function_names())

    def handle(self):
        """Gives an op a resource or a variant of a kind that it does not expect, or in place of an array."""
        users = [node for node in self.graph.node if node.input]
        node, (op, attrs) = self.rng.choice(users), self.rng.choice(HANDLES)
        facts, (dtype,) = signature(node.op), signature(op).output_dtypes(attrs)
        fitting = [n for n, a in enumerate(facts.inputs if facts else ()) if a.type is dtype or a.type_attr == "T"]
        number = self.rng.choice(fitting)
        chosen = facts.inputs[number]
        name = add_node(self.graph, f"h{len(self.graph.node)}", op, **attrs).name
        if chosen.type_attr:
            node.attr["T"].type = dtype.as_datatype_enum
        for n in [n for n in fitting if facts.inputs[n].type_attr] if chosen.type_attr else [number]:
            node.input[n] = name

    def dtype(self):
        """Changes one type throughout the graph."""
        nodes = [*self.graph.node, *(node for function in self.graph.library.function for node in function.node_def)]
        attrs = [node.attr[key] for node in nodes for key in sorted(node.attr)]
        old, new = self.rng.choice([attr.type for attr in attrs if attr.type]), self.rng.choice(values.DTYPES)
        was, number = tensor_proto.read_dtype(old), new.as_datatype_enum
        arguments = [a for f in self.graph.library.function for a in (*f.signature.input_arg, *f.signature.output_arg)]
        for holder in (*attrs, *arguments):
            if holder.type == old:
                holder.type = number
        for attr in attrs:
            if attr.list.type:
                attr.list.type[:] = [number if each == old else each for each in attr.list.type]
            elif attr.tensor.dtype == old and new.is_numpy_compatible:
                array = values.converted(self._array(attr.tensor), new.storage)
                attr.tensor.CopyFrom(tensor_proto.from_array(array, new))
        for _, feeds in self.calls if was.is_numpy_compatible and new.is_numpy_compatible else ():
            feeds.update({k: values.converted(x, new.storage) for k, x in feeds.items() if x.dtype == was.storage})

    def op(self):
        node = self._node()
        node.op = self.rng.choice([op for op in _families().get(node.op, ()) if op != node.op])
        for key in set(node.attr) - set(signature(node.op).attrs):
            del node.attr[key]

    def edge(self):
        body = self._body()
        node = self.rng.choice([node for node in body if node.input])
        index, other, choice = self.rng.randrange(len(node.input)), self.rng.choice(body), self.rng.random()
        if choice < 0.75:
            node.input[index] = self.rng.choice([text for each in body for text in each.input])
        elif choice < 0.85:
            node.input[index] = other.name
        elif choice < 0.95:
            node.input.append("^" + other.name)
        else:
            del node.input[index]

    def graft(self):
        """Hands a result to the op of another seed, which makes chains for the compiler to fuse."""
        fetches, feeds = self.calls[-1]
        source = self.rng.choice([] if isinstance(fetches, str) else fetches)
        attrs = self.rng.choice([node for node in self.graph.node if f"{node.name}:0" == source]).attr
        kinds = [attrs[key].type for key in ("out_type", "DstT", "dtype", "T") if key in attrs]
        donor = self.rng.choice(self.donors.get(self.rng.choice(kinds[:1]), ()))
        prefix, (wanted, given) = f"g{len(self.graph.node)}/", donor.calls[0]
        *inputs, node = messages.GraphDef.FromString(donor.files["model.pb"]).node
        names = [source]
        for each in inputs[1:]:
            array = given[f"{each.name}:0"]
            twin = array.shape == given["in0:0"].shape and array.dtype == given["in0:0"].dtype
            names.append(source if twin else prefix + each.name)
            add_constant(self.graph, prefix + each.name, array, tensor_proto.read_dtype(each.attr["dtype"].type))
        add_node(self.graph, prefix + "op", node.op, names, **node.attr)
        kept = fetches if self.rng.random() < 0.3 else []
        self.calls[-1] = [*(prefix + name for name in wanted), *kept], feeds

    def _function_names(self):
        return [function.signature.name for function in self.graph.library.function]

    def function(self):
        """Calls another function, perhaps the caller itself, or changes what one takes or returns."""
        function = self.rng.choice(self.graph.library.function)
        if self.rng.random() < 0.5:
            attrs = self._node().attr
            callee = self.rng.choice([attrs[key].func for key in sorted(attrs) if attrs[key].func.name])
            callee.name = function.signature.name
        elif self.rng.random() < 0.5:
            sources = [*(argument.name for argument in function.signature.input_arg), *sorted(function.ret.values())]
            function.ret[self.rng.choice(sorted(function.ret))] = self.rng.choice(sources)
        else:
            values.mutate_message(self.rng, function.signature)

    def field(self):
        names = [node.name for node in self.graph.node[:20]]
        values.mutate_message(self.rng, self.rng.choice([self.graph, self._node(lambda _: True)]), names)


def donors_among(seeds):
    """The one-op seeds, by the type of their first input. Those that can be compiled count three times."""
    donors = defaultdict(list)
    for seed in seeds:
        if seed.kind == "graph" and "in0:0" in (feeds := seed.calls[0][1]):
            nodes = messages.GraphDef.FromString(seed.files["model.pb"]).node
            if len(nodes) == len(feeds) + 1:
                donors[nodes[0].attr["dtype"].type] += [seed] * (1 if registry.find(seed.name).host else 3)
    donors.pop(dtypes.resource.as_datatype_enum, None)
    return dict(donors)
