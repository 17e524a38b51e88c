"""A session as TensorFlow's C API has it: arrays in and out, status errors, and none of Python's conveniences."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from tensorlet.base import cancellation, errors, interrupts, locks, settings
from tensorlet.base.caches import Bounded
from tensorlet.core import device_names
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Environment
from tensorlet.core.dtypes import DType
from tensorlet.filesystem.access import FileAccess
from tensorlet.formats import messages
from tensorlet.graph.exporting import export_graph
from tensorlet.graph.form import PLACEHOLDERS, Function
from tensorlet.graph.pruning import prune
from tensorlet.objects.graphs.graph import Graph
from tensorlet.objects.graphs.graph_scopes import VALID_NAME
from tensorlet.objects.graphs.symbolic import Operation, SymbolicTensor
from tensorlet.objects.sessions.saver_runs import saver_run
from tensorlet.runtime.devices.scoped_gpu import scoped_backend
from tensorlet.runtime.plan.plans import Plan
from tensorlet.runtime.plugins import extensions

MAX_CACHED_REQUESTS = 256
MAX_DEVICES = 1024
_current = cancellation.current


def parse(message_type: Any, data: Any) -> Any:
    """A message of Tensorlet's own, from bytes or from any library's message of that name."""
    try:
        return message_type.FromString(data if isinstance(data, bytes) else data.SerializeToString())
    except messages.DecodeError:
        raise invalid(f"Unparseable {message_type.DESCRIPTOR.name}") from None


def check_target(target: str) -> None:
    if target:
        raise errors.NotFoundError(None, None, f"No session factory registered for the target {target!r}")


def check_feeds(feeds: Sequence[SymbolicTensor], given: Sequence[DType]) -> None:
    for source, dtype in zip(feeds, given, strict=True):
        if dtype is not source.dtype:
            raise invalid(f"Expected a {source.dtype.name} tensor to feed {source.name}, but got {dtype.name}")


@dataclass(frozen=True)
class DeviceAttributes:
    name: str
    device_type: str = "CPU"
    memory_limit_bytes: int = 256 << 20
    """Nominal, as in TensorFlow."""
    incarnation: int = 1


class Prepared:
    """One combination of feeds, fetches and targets."""

    def __init__(self, runner: Runner, function: Function) -> None:
        self.function, self.bound = function, dict(runner.graph._bound)
        self.feed_dtypes = [source.dtype for source in function.inputs]
        self.fetch_dtypes = [source.dtype for source in function.outputs]
        self.plan = Plan(function, runner.environment, self.bound)
        self._environment, self._closing = runner.environment, runner.closing
        self._timeout, self._saver = runner.config.operation_timeout_in_ms, saver_run(runner.graph, function)
        self._cost_every, self._runs = runner.config.graph_options.build_cost_model, 0
        self.is_special = bool(self._timeout or self._saver or self._cost_every)
        """Whether a run without options is more than a run of the plan."""

    def run(self, values: Sequence[Any], options: Any = None, metadata: Any = None) -> list[Any]:
        """Takes arrays of `feed_dtypes`. A result may be the plan's own, so the caller must not change it."""
        token = self._closing
        if options is not None or self.is_special or token.reason or _current.get() is not None:
            return self._run_with(values, options or messages.RunOptions(), metadata)
        before = _current.set(token)
        try:
            return self.plan.run(values)
        finally:
            _current.reset(before)

    def _run_with(self, values: Sequence[Any], options: Any, metadata: Any) -> list[Any]:
        milliseconds = options.timeout_in_ms if options.timeout_in_ms > 0 else self._timeout
        seconds = milliseconds / 1000 if milliseconds > 0 else None
        granted = self._saver.granted(values) if self._saver else nullcontext()
        with granted, cancellation.CancelToken(seconds, self._closing, _current.get()).entered():
            self._closing.check()
            self._runs += 1
            costed = self._cost_every > 0 and self._runs % self._cost_every == 0
            if metadata is not None and options.output_partition_graphs:
                metadata.partition_graphs.append(export_graph(prune(self.function).graph))
            if metadata is None or not (options.trace_level or costed):
                return self.plan.run(values)
            from tensorlet.runtime.plan.step_stats import run_traced

            request = self.function, self._environment, self.bound, values
            results = interrupts.all_or_nothing(run_traced, *request, metadata.step_stats)
            device = metadata.step_stats.dev_stats[0]
            for n, ran in enumerate(device.node_stats if costed else ()):
                costs = {"name": ran.node_name, "compute_cost": ran.all_end_rel_micros}
                metadata.cost_graph.node.add(id=n, device=device.device, **costs)
            return results


class Runner:
    """Holds the variables, tables and queues of one use of a graph. `config` is a ConfigProto or its bytes."""

    def __init__(self, graph: Graph, target: str = "", config: Any = b"") -> None:
        check_target(target)
        self.graph, self.config = graph, parse(messages.ConfigProto, config)
        count = self.config.device_count.get("CPU", 1)
        if not 0 < count <= MAX_DEVICES:
            raise errors.NotFoundError(None, None, f"A session needs from 1 to {MAX_DEVICES} CPU devices, not {count}")
        self.devices = [
            DeviceAttributes(f"{device_names.LOCAL_TASK}/device:CPU:{n}", incarnation=n + 1) for n in range(count)
        ]
        self.devices += self._plugin_devices()
        level = self.config.graph_options.optimizer_options.global_jit_level
        self.environment = Environment(files=FileAccess(), jit=level > 0 if level else None, config=self.config)
        self.environment.gpu = scoped_backend()
        weakref.finalize(self, self.environment.plugins.clear).atexit = False
        self.closing = cancellation.CancelToken()
        if not settings.threads:  # as in TensorFlow, the pool is the process's, and the first to size it decides
            settings.threads = max(self.config.intra_op_parallelism_threads, 0)
        self.requests: Bounded[Any, Any] = Bounded(MAX_CACHED_REQUESTS)
        """What callers have prepared, each under a key that it can make quickly. Closing empties it."""
        self._lock = locks.new()
        self._seen = 0
        """How many of the graph's nodes the session has taken in."""
        self._visible: set[str] | None = None
        """Once `extend` has been called, the nodes that the graph had then."""

    def _plugin_devices(self) -> Iterator[DeviceAttributes]:
        for kind in extensions.device_types:
            from tensorlet.runtime.devices.platforms import PLATFORMS

            for n, _ in enumerate(list(PLATFORMS[kind].logical())[: self.config.device_count.get(kind)]):
                yield DeviceAttributes(f"{device_names.LOCAL_TASK}/device:{kind}:{n}", kind, incarnation=n + 1)

    def extend(self) -> None:
        """Takes in the graph's new nodes, which from now on nothing else does."""
        self._take_in()
        self._visible = set(self.graph._operations)

    def _take_in(self) -> None:
        """Checks that new nodes can be placed, and marks those that the program described as its own."""
        graph = self.graph
        with self._lock, graph._lock:
            node_defs = graph._importer.node_defs
            devices: dict[str, str] = {}
            for name, operation in islice(graph._operations.items(), self._seen, None):
                is_own = name not in node_defs or name in graph._described
                if name in graph._templates:
                    raise invalid(f"Node {name!r} has a placeholder attr, so it can only run as part of a function")
                if not is_own and self.config.allow_soft_placement:
                    continue
                if not VALID_NAME.fullmatch(name.lstrip("_")):
                    raise invalid(f"Node {name!r}: Node name contains invalid characters")
                node = node_defs[name] if name in node_defs or operation is None else operation._node
                devices.setdefault(node.device, name)
                if name in graph._described and (described := graph._form.nodes.get(name)):
                    described.origin = described.origin or ("", 0)
            for device, name in () if self.config.graph_options.place_pruned_graph else devices.items():
                self._check_device(device, name)
            self._seen = graph.version

    def _check_device(self, device: str, name: str) -> None:
        if not device or self.config.allow_soft_placement:
            return
        wanted, names = device_names.parse_strictly(device), [found.name for found in self.devices]
        if not any(device_names.matches(wanted, device_names.parse_strictly(found)) for found in names):
            raise invalid(
                f"Cannot assign a device for operation {name}: it was explicitly assigned to {device} but available "
                f"devices are {names}. Set allow_soft_placement in the session's ConfigProto to run it anyway."
            )

    def function(
        self, feeds: Sequence[SymbolicTensor], fetches: Sequence[SymbolicTensor], targets: Sequence[Operation]
    ) -> Function:
        """Checks a request."""
        self.closing.check()
        if self._visible is None and self._seen != self.graph.version:
            self._take_in()
        for operation in (*(tensor.op for tensor in (*feeds, *fetches)), *targets):
            if operation.graph is not self.graph or (self._visible is not None and operation.name not in self._visible):
                raise invalid(f"Node {operation.name!r}, which the run names, was not found in the session's graph")
        inputs = [feed._output for feed in feeds]
        if len(set(inputs)) != len(inputs):
            raise invalid(f"A tensor is fed more than once among {[feed.name for feed in feeds]}")
        outputs, nodes = [fetch._output for fetch in fetches], [target._node for target in targets]
        function = Function("session", self.graph._form, inputs, outputs, nodes)
        for node in prune(function).graph.nodes.values() if self.config.graph_options.place_pruned_graph else ():
            self._check_device(node.device, node.name)
        return function

    def prepare(
        self, feeds: Sequence[SymbolicTensor], fetches: Sequence[SymbolicTensor], targets: Sequence[Operation] = ()
    ) -> Prepared:
        """Keep the result in `requests`, to call its `run` again."""
        if not fetches and not targets:
            raise invalid("Must specify at least one target to fetch or execute.")
        for fetch in set(fetches).intersection(feeds):
            if fetch.op.type not in PLACEHOLDERS:
                raise invalid(f"{fetch.name} is both fed and fetched.")
        return Prepared(self, self.function(feeds, fetches, targets))

    def _named(self, name: str) -> Operation:
        if name not in self.graph._operations:
            raise errors.InternalError(None, None, f"Unable to find the node {name!r} in the graph")
        return self.graph._operation(name)

    def enqueue_named_tensor(self, tensor_id: int, value: np.ndarray, dtype: DType) -> None:
        """Runs `fifo_queue_enqueue_<id>`, feeding `arg_tensor_enqueue_<id>`. Blocks while the queue is full."""
        target = self._named(f"fifo_queue_enqueue_{tensor_id}")
        feeds = self._named(f"arg_tensor_enqueue_{tensor_id}").outputs[:1]
        prepared = self.requests.get(target) or self.requests.add(target, self.prepare(feeds, (), [target]))
        check_feeds(feeds, [dtype])
        prepared.run([value])

    def dequeue_named_tensor(self, tensor_id: int) -> tuple[np.ndarray, DType]:
        """Runs `fifo_queue_dequeue_<id>`. Blocks while the queue is empty."""
        source = self._named(f"fifo_queue_dequeue_{tensor_id}")
        prepared = self.requests.get(source) or self.requests.add(source, self.prepare((), source.outputs[:1]))
        return prepared.run([])[0], prepared.fetch_dtypes[0]

    def close(self) -> None:
        """Runs in progress stop at their next loop iteration or wait; those and later ones raise CancelledError."""
        self.closing.cancel("Session has been closed.")
        self.requests.clear()
        self.environment = Environment(files=FileAccess())
