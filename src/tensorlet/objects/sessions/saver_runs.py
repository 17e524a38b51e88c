"""Tells a run of an imported Saver, which may use the checkpoint that it is fed, from any other run.

C programs have no Saver object, and often no SaverDef: they feed `save/Const` and run `save/restore_all`. A model
chooses its own names, though, so names alone must not pass a client's text off as a prefix. The run must also be of no
use for inference, and the model must not have offered that tensor as an input.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tensorlet.base import errors
from tensorlet.core import dtypes
from tensorlet.core.tensors import Tensor
from tensorlet.filesystem.access import saver_prefix
from tensorlet.graph.form import PLACEHOLDERS, Function, Output
from tensorlet.objects.concrete import ConcreteFunction
from tensorlet.objects.graphs.graph import Graph
from tensorlet.objects.graphs.symbolic import SymbolicTensor
from tensorlet.ops.control.functional import PLAIN_CALLS
from tensorlet.runtime.plan.inlining import functions_of

_PREFIX_NAME = re.compile(r"(.+/(Const|filename)|(.+/)?saver_filename)(_\d+)?")
_END_NAME = re.compile(
    r"(.+/)?(control_dependency|Identity|ShardedFilespec|done|(restore_all)|StatefulPartitionedCall)(_\d+)?"
)
_MAX_STEPS = 8

_offered: WeakKeyDictionary[Graph, set[str]] = WeakKeyDictionary()
"""The nodes that a graph's models ask their callers to feed."""
_restoring: WeakKeyDictionary[Graph, set[str]] = WeakKeyDictionary()


def note_inputs(graph: Graph, names: Iterable[str]) -> None:
    _offered.setdefault(graph, set()).update(name.partition(":")[0] for name in names)


def note_meta_graph(graph: Graph, meta_graph: Any, scope: str = "") -> None:
    names = [name for collection in meta_graph.collection_def.values() for name in collection.node_list.value]
    infos = [info for signature in meta_graph.signature_def.values() for info in signature.inputs.values()]
    for info in infos:
        infos += info.composite_tensor.components
        names += [info.name, info.coo_sparse.values_tensor_name]
    note_inputs(graph, [scope + name for name in names])
    _restoring.setdefault(graph, set()).add(scope + meta_graph.saver_def.restore_op_name.partition(":")[0])


def _echoed(tensor: Output, library: Mapping[str, Function], stops: Sequence[Output] = (), depth: int = 0) -> Output:
    """What `tensor` merely repeats, through identities and calls, as a Saver's save tensor repeats its prefix."""
    for _ in range(0 if depth > 4 else _MAX_STEPS):
        node = tensor.node
        if tensor in stops:
            break
        if node.op in ("Identity", "ShardedFilespec"):
            tensor = node.inputs[0]
        elif node.op in PLAIN_CALLS:
            try:
                callee = functions_of(node, library)["f"]
            except errors.OpError:  # an error only for a run that needs it
                break
            if len(callee.inputs) != len(node.inputs) or tensor.port >= len(callee.outputs):
                break
            inner = _echoed(callee.outputs[tensor.port], callee.graph.library, (), depth + 1)
            if inner not in callee.inputs:
                break
            tensor = node.inputs[callee.inputs.index(inner)]
        else:
            break
    return tensor


def is_save_tensor(tensor: SymbolicTensor) -> bool:
    """Whether feeding placeholders and fetching this could be a Saver's run, so that it is no output to offer."""
    if tensor.dtype is not dtypes.string or not _END_NAME.fullmatch(tensor.op.name):
        return False
    source = _echoed(tensor._output, tensor.graph._form.library).node
    return source.op in PLACEHOLDERS and _PREFIX_NAME.fullmatch(source.name) is not None


class SaverRun(NamedTuple):
    place: int
    """That of the prefix among the feeds."""
    writes: bool

    def granted(self, values: Sequence[Any]) -> AbstractContextManager[None]:
        prefix = values[self.place]
        if not isinstance(prefix, np.ndarray) or prefix.size != 1:
            return nullcontext()
        return saver_prefix(prefix.item(), self.writes)


def saver_run(graph: Graph, function: Function) -> SaverRun | None:
    """`function` is a request of `graph`, not yet pruned."""
    prefixes = [x for x in function.inputs if x.dtype is dtypes.string and _PREFIX_NAME.fullmatch(x.node.name)]
    if len(prefixes) != 1 or prefixes[0].node.name in _offered.get(graph, ()):
        return None
    ends = [_END_NAME.fullmatch(node.name) for node in function.ends()]
    if not all(ends) or any(_echoed(y, function.graph.library, prefixes) != prefixes[0] for y in function.outputs):
        return None
    writes = any(end and not end[3] and end[0] not in _restoring.get(graph, ()) for end in ends)
    return SaverRun(function.inputs.index(prefixes[0]), writes)


class PrunedFunction(ConcreteFunction):
    """A function that was cut out of a version 1 graph, which may be its Saver."""

    def __init__(self, *arguments: Any, saver_run: SaverRun | None = None) -> None:
        super().__init__(*arguments)
        self._saver_run = saver_run

    def _call_flat(self, tensors: Sequence[Tensor]) -> Any:
        if self._saver_run is None:
            return super()._call_flat(tensors)
        with self._saver_run.granted([x._value if type(x) is Tensor else None for x in tensors]):
            return super()._call_flat(tensors)
