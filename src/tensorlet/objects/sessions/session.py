"""`tf.compat.v1.Session`: runs parts of a graph, chosen by fetches and feeds."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from tensorlet.base import errors
from tensorlet.core import dtypes
from tensorlet.core.arrays import invalid
from tensorlet.core.dtypes import DType
from tensorlet.core.indexed_slices import IndexedSlices
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signatures import as_text
from tensorlet.core.tensors import Tensor, to_array
from tensorlet.formats import messages
from tensorlet.graph.form import PLACEHOLDERS
from tensorlet.objects import nest
from tensorlet.objects.composite import RaggedTensor, SparseTensor
from tensorlet.objects.graphs.graph import Graph, get_default_graph
from tensorlet.objects.graphs.symbolic import Operation, SymbolicTensor, defaults
from tensorlet.objects.ragged_values import RaggedTensorValue
from tensorlet.objects.sessions.partial_runs import PartialRun
from tensorlet.objects.sessions.runner import DeviceAttributes, Prepared, Runner, parse
from tensorlet.objects.sparse import SparseTensorValue


class IndexedSlicesValue(NamedTuple):
    values: Any
    indices: Any
    dense_shape: Any


_VALUES: dict[type, Any] = {SparseTensor: SparseTensorValue, IndexedSlices: IndexedSlicesValue}
_NESTED = (list, tuple, RaggedTensor, *_VALUES)
_SEQUENCES = (list, tuple)
_NO_FEEDS: Mapping[Any, Any] = {}


class _Feed:
    """Converts and checks the values that are fed for one tensor."""

    def __init__(self, tensor: SymbolicTensor) -> None:
        self.tensor = tensor
        checked = tensor.op._def is None or tensor.op.type in PLACEHOLDERS
        self._shape = tensor.shape if checked else TensorShape(None)
        self.storage = None if tensor.dtype.storage.kind == "O" else tensor.dtype.storage
        self.accepted: tuple[int, ...] | None = None
        """The shape of the last value, which need not be checked again."""

    def convert(self, value: Any) -> np.ndarray:
        tensor = self.tensor
        if isinstance(value, SymbolicTensor):
            raise TypeError(f"The value of a feed cannot be a tf.Tensor object: {value!r} is fed for {tensor.name}.")
        try:
            array = _to_feed(value, tensor.dtype)
        except (TypeError, ValueError) as error:
            kind = TypeError if type(value) is int else type(error)
            raise kind(f"Cannot feed tensor {tensor.name}, of dtype {tensor.dtype.name}: {error}") from None
        if not self._shape.is_compatible_with(array.shape):
            message = f"Cannot feed value of shape {array.shape} for Tensor {tensor.name}"
            raise ValueError(f"{message}, which has shape {self._shape}")
        self.accepted = array.shape
        return array


def _to_feed(value: Any, dtype: DType) -> np.ndarray:
    """Sessions are fed loosely (0 for False, floats for pixels), so any cast that changes no value is accepted."""
    try:
        return to_array(value, dtype)
    except TypeError:
        array = np.asarray(value)
        if array.dtype.kind in "fiu" and (dtype.is_integer or dtype.is_bool):
            with np.errstate(all="ignore"):
                cast = array.astype(dtype.storage)
            if (cast == array).all():
                return cast
        raise


def _split(fetches: Sequence[Any]) -> tuple[list[SymbolicTensor], list[Operation]]:
    return [x for x in fetches if isinstance(x, SymbolicTensor)], [x for x in fetches if isinstance(x, Operation)]


def _fetched(fetches: Sequence[Any], results: Sequence[Any]) -> list[Any]:
    """An array of the caller's own for each tensor (a scalar for rank 0), and None for each operation."""
    remaining = iter(results)
    found: list[Any] = []
    for x in fetches:
        if type(x) is Operation:
            found.append(None)
        elif x._dtype is dtypes.variant:
            raise errors.InternalError(None, None, f"Cannot fetch {x.name}: a variant has no NumPy value.")
        elif type(value := next(remaining)) is np.ndarray:
            found.append(value.copy() if value.ndim else value[()])
        else:
            found.append(Tensor(value, x._dtype).numpy())
    return found


class Request:
    """One combination of fetches and feeds, prepared once."""

    def __init__(self, runner: Runner, fetches: Sequence[Any], feeds: Sequence[SymbolicTensor]) -> None:
        if len(set(feeds)) != len(feeds):
            raise ValueError(f"A tensor is fed twice, under different keys, among {[feed.name for feed in feeds]}")
        self._fetches, self._feeds = fetches, [*map(_Feed, feeds)]
        self.prepared = Prepared(runner, runner.function(feeds, *_split(fetches)))
        self._single = len(fetches) == 1 and isinstance(fetches[0], SymbolicTensor)

    def convert(self, values: Any) -> list[np.ndarray]:
        arrays = []
        for feed, value in zip(self._feeds, values):
            ready = type(value) is np.ndarray and value.dtype is feed.storage and value.shape == feed.accepted
            arrays.append(value if ready else feed.convert(value))
        return arrays

    def run(self, values: Any, options: Any = None, metadata: Any = None) -> list[Any]:
        results = self.prepared.run(self.convert(values), options, metadata)
        if self._single and type(result := results[0]) is np.ndarray:
            return [result.copy() if result.ndim else result[()]]
        return _fetched(self._fetches, results)


def _parts(composite: Any) -> Any:
    """The components that a composite tensor or its value has, in the order of the value's fields."""
    if isinstance(composite, RaggedTensor | RaggedTensorValue):
        return [_parts(composite.values), composite.row_splits]
    if type(composite) not in _VALUES:
        return composite
    return [part for key in _VALUES[type(composite)]._fields if (part := getattr(composite, key)) is not None]


def _flat(fetches: Any) -> list[Any]:
    return nest.flatten([*map(_parts, nest.flatten(fetches))])


def _is_eager(fetch: Any) -> bool:
    """Such as a loaded model's variable or asset, which a session gives as it is after the run."""
    tensor = getattr(fetch, "handle", fetch)
    return isinstance(tensor, Tensor) and not isinstance(tensor, SymbolicTensor)


def _flat_feeds(feed_dict: Mapping[Any, Any]) -> dict[Any, Any]:
    """A key may be a tuple of tensors or a composite tensor, with a value of the same structure."""
    flat, pending = {}, list(feed_dict.items())[::-1]
    while pending:
        key, value = pending.pop()
        if not isinstance(key, _NESTED):
            flat[key] = value
            continue
        keys, values = _parts(key), _parts(value)
        if isinstance(key, IndexedSlices):
            values = values[: len(keys)]  # without a shape that the key lacks
        elif isinstance(key, SparseTensor) and len(values) == 2:
            keys = keys[:2]
        if len(keys) != len(values):
            raise ValueError(f"The feed key {key!r} needs {len(keys)} values, but has {len(values)}.")
        pending += zip(keys, values)
    return flat


def _restructured(fetches: Any, results: Sequence[Any]) -> Any:
    remaining = iter(results)

    def value(fetch: Any) -> Any:
        if isinstance(fetch, RaggedTensor):
            return RaggedTensorValue(value(fetch.values), next(remaining))
        if (kind := _VALUES.get(type(fetch))) is None:
            return next(remaining)
        return kind(*[None if getattr(fetch, key) is None else next(remaining) for key in kind._fields])

    return nest.map_structure(value, fetches)


def get_default_session() -> Session | None:
    return next(reversed(defaults.sessions), None)


class Session:
    """Holds the variables, tables and queues of one use of a graph. Any number of threads may run it at once."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        if not isinstance(target, str | bytes | None):
            raise TypeError(f"A session's target is text, not {type(target).__name__}.")
        if target and "://" in as_text(target):
            raise NotImplementedError(f"Tensorlet does not implement remote sessions (target={target!r})")
        if graph is not None and not isinstance(graph, Graph):
            raise TypeError(f"Argument `graph` must be a tf.Graph, but got {type(graph).__name__}.")
        if config is not None and not hasattr(config, "allow_soft_placement"):
            raise TypeError(f"Argument `config` must be a tf.ConfigProto, but got {type(config).__name__}.")
        self.graph, self.sess_str = graph or get_default_graph(), target
        self._runner = Runner(self.graph, target, config or messages.ConfigProto(allow_soft_placement=True))
        self._requests = self._runner.requests
        self._scopes, self._entered = ExitStack(), False

    @property
    def graph_def(self) -> Any:
        return self.graph.as_graph_def(add_shapes=self._runner.config.graph_options.infer_shapes)

    def list_devices(self) -> list[DeviceAttributes]:
        return list(self._runner.devices)

    def run(
        self, fetches: Any, feed_dict: Mapping[Any, Any] | None = None, options: Any = None, run_metadata: Any = None
    ) -> Any:
        """Computes `fetches`: tensors, operations or their names, alone or nested in lists, tuples and dicts."""
        feeds = feed_dict or _NO_FEEDS
        if options is None and run_metadata is None:
            flat: Any = type(fetches) in _SEQUENCES
            try:
                request = self._requests.get((tuple(fetches) if flat else (fetches,), tuple(feeds)))
            except TypeError:
                request = None
            if request is not None:
                results = request.run(feeds.values())
                return type(fetches)(results) if flat else results[0]
        feeds = _flat_feeds(feeds)
        if any(map(_is_eager, flat := _flat(fetches))):
            own = [x for x in flat if not _is_eager(x)]
            ran = iter(self.run(own, feeds, options, run_metadata) if own else ())
            return _restructured(fetches, [x.numpy() if _is_eager(x) else next(ran) for x in flat])
        request = self._request(tuple(flat), tuple(feeds))
        metadata = None if run_metadata is None else messages.RunMetadata()
        results = request.run(feeds.values(), options and parse(messages.RunOptions, options), metadata)
        if metadata is not None:
            run_metadata.ParseFromString(metadata.SerializeToString())
        return _restructured(fetches, results)

    def make_callable(
        self, fetches: Any, feed_list: Sequence[Any] | None = None, accept_options: bool = False
    ) -> Callable[..., Any]:
        """A function from the values of `feed_list` to those of `fetches`."""
        if feed_list is not None and not isinstance(feed_list, list | tuple):
            raise TypeError(f"Argument `feed_list` must be a list or tuple. Received: {feed_list!r}")
        keys = tuple(feed_list or ())
        self._request(tuple(_flat(fetches)), ())

        def call(*values: Any, **options: Any) -> Any:
            if options and not accept_options:
                raise TypeError(f"Unexpected arguments {list(options)}: the callable was made without accept_options")
            return self.run(fetches, dict(zip(keys, values, strict=True)), **options)

        return call

    def _make_callable_from_options(self, callable_options: Any) -> Callable[..., list[Any]]:
        """For tf-keras. A tensor that is connected to another is computed first, and then fed."""
        given = callable_options
        fetches, options = [*given.fetch, *given.target], given.run_options if given.run_options.ByteSize() else None
        sources = {link.to_tensor: link.from_tensor for link in given.tensor_connection}

        def call(*values: Any, run_metadata: Any = None) -> list[Any]:
            feeds = dict(zip(given.feed, values, strict=True))
            feeds |= self.run(sources, feeds) if sources else {}
            return self.run(fetches, feeds, options, run_metadata)[: len(given.fetch)]

        return call

    def partial_run_setup(self, fetches: Any, feeds: Any = None) -> PartialRun:
        self._check_open()
        fed = [self._feed(key) for key in _flat([] if feeds is None else feeds)]
        return PartialRun(self._runner, fed, *_split([*map(self._fetch, _flat(fetches))]))

    def partial_run(self, handle: PartialRun, fetches: Any, feed_dict: Mapping[Any, Any] | None = None) -> Any:
        self._check_open()
        if not isinstance(handle, PartialRun):
            raise invalid(f"Expected a handle from partial_run_setup, not {handle!r}.")
        feeds = _flat_feeds(feed_dict or {})
        elements, fed = [*map(self._fetch, _flat(fetches))], [*map(self._feed, feeds)]
        values = [_Feed(tensor).convert(value) for tensor, value in zip(fed, feeds.values())]
        return _restructured(fetches, _fetched(elements, handle.run(fed, values, *_split(elements))))

    def _check_open(self) -> None:
        if self._runner.closing.cancelled:
            raise RuntimeError("Attempted to use a closed Session.")

    def _request(self, fetches: tuple[Any, ...], feeds: tuple[Any, ...]) -> Request:
        self._check_open()
        try:
            return self._requests[fetches, feeds]
        except (KeyError, TypeError):  # an unhashable fetch gets its message below
            pass
        if not self.graph.version:
            raise RuntimeError("The Session graph is empty. Add operations to the graph before calling run().")
        request = Request(self._runner, [*map(self._fetch, fetches)], [*map(self._feed, feeds)])
        return self._requests.add((fetches, feeds), request)

    def _fetch(self, fetch: Any) -> Operation | SymbolicTensor:
        try:
            found = self.graph.as_graph_element(fetch)
        except KeyError as error:
            raise ValueError(f"Argument `fetch` = {fetch} cannot be interpreted as a Tensor. {error.args[0]}") from None
        if not self.graph.is_fetchable(found):
            raise ValueError(f"The graph prevents fetching {found.name}.")
        return found

    def _feed(self, key: Any) -> SymbolicTensor:
        try:
            found = self.graph.as_graph_element(key)
            if isinstance(found, Operation):
                raise ValueError(f"{found.name!r} is an Operation; its first output is '{found.name}:0'.")
        except (KeyError, ValueError) as error:
            raise TypeError(f"Cannot interpret feed_dict key as Tensor: {error.args[0]}") from None
        if not self.graph.is_feedable(found):
            raise ValueError(f"Tensor {found.name} may not be fed.")
        return found

    def close(self) -> None:
        """Frees the session's state. Runs that are blocked or looping raise CancelledError."""
        self._runner.close()

    @contextmanager
    def as_default(self) -> Iterator[Session]:
        """Makes this the session of `Tensor.eval` and `Operation.run` in this thread."""
        defaults.sessions += (self,)
        try:
            yield self
        finally:
            sessions = list(defaults.sessions)
            if self in sessions:
                del sessions[~sessions[::-1].index(self)]
            defaults.sessions = tuple(sessions)

    def __enter__(self) -> Session:
        if self._entered:
            raise RuntimeError("The session is in a `with` block already. Inside it, use `as_default()`.")
        self._entered = True
        self._scopes.enter_context(self.graph.as_default())
        self._scopes.enter_context(self.as_default())
        return self

    def __exit__(self, *exception: object) -> None:
        self._scopes.close()
        self._entered = False
        self.close()


class InteractiveSession(Session):
    """A session that is the default, as is its graph if one is given, until it is closed."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        super().__init__(target, graph, config)
        if graph is not None:
            self._scopes.enter_context(graph.as_default())
        self._scopes.enter_context(self.as_default())

    def close(self) -> None:
        self._scopes.close()
        super().close()


# For other packages. `Session` itself has only TensorFlow's names.
request_of = Session._request
runner_of: Callable[[Session], Runner] = attrgetter("_runner")
