"""What stands behind a TF_Session or TF_DeprecatedSession: a `Runner`, with its partial runs."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tensorlet.base import errors
from tensorlet.base.settings import Changes
from tensorlet.capi import endpoints, handles, shortcuts, tensors, values
from tensorlet.capi.bridge import Pointer, invalid, lib
from tensorlet.core.resources import Variable
from tensorlet.formats import messages
from tensorlet.objects.graphs.graph import find_operation, find_tensor
from tensorlet.objects.graphs.symbolic import Operation, SymbolicTensor
from tensorlet.objects.sessions.partial_runs import PartialRun
from tensorlet.objects.sessions.runner import Prepared, Runner, check_feeds
from tensorlet.objects.v1.importing import CONTROL, port_of

if TYPE_CHECKING:
    from tensorlet.saving.sessions.session_models import SessionModel

Parts = tuple[Sequence[SymbolicTensor], Sequence[SymbolicTensor], Sequence[Operation]]
"""Feeds, fetches and targets."""

open_sessions: weakref.WeakSet[CSession] = weakref.WeakSet()
_numbers = itertools.count()


class RunRequest(NamedTuple):
    run: Callable[..., list[Any]]
    feed_codes: bytes
    fetch_codes: bytes
    feeds: Sequence[SymbolicTensor]
    prepared: Prepared | None
    """What `run` runs, if it does nothing else."""


def fed_values(feeds: Sequence[SymbolicTensor], inputs: Pointer) -> list[Any]:
    given = values.items(inputs, len(feeds))
    if not all(given):
        raise invalid("The tensor to feed " + next(feed.name for feed, x in zip(feeds, given) if not x) + " is NULL")
    check_feeds(feeds, [*map(tensors.dtype_of, given)])
    return [*map(tensors.value, given)]


class CSession:
    """It holds a reference to its graph's handle, so that the graph's operations last as long as it does."""

    def __init__(self, runner: Runner, model: SessionModel | None = None) -> None:
        self.runner, self.graph, self.model = runner, runner.graph, model
        self.requests = runner.requests
        self._partial_runs: dict[str, PartialRun] = {}
        self._held = 0
        self._offers = shortcuts.Offers(first_due=2)
        handles.new(self.graph)
        open_sessions.add(self)

    def request(self, key: Hashable, parts: Parts) -> RunRequest:
        prepared = self.runner.prepare(*parts)
        codes = map(tensors.type_codes, (prepared.feed_dtypes, prepared.fetch_dtypes))
        return self.requests.add(key, RunRequest(prepared.run, next(codes), next(codes), parts[0], prepared))

    def run(
        self,
        request: RunRequest,
        inputs: Pointer,
        outputs: Pointer,
        options: Pointer | None = None,
        metadata: Pointer | None = None,
    ) -> None:
        """For the shell of a function that has looked for a shortcut."""
        if metadata and metadata.data:
            raise invalid("Passing non-empty run_metadata is invalid.")
        feeds = tensors.values(inputs, len(request.feeds), request.feed_codes) or fed_values(request.feeds, inputs)
        parsed = values.read_buffer(options, messages.RunOptions) if options and options.length else None
        found = metadata and parsed and messages.RunMetadata()
        results = request.run(feeds, parsed, found)
        self._offers.consider(lib.tl_current_lookup(), self._offer, request.prepared, feeds)
        tensors.store(outputs, results, request.fetch_codes)
        if found:
            values.write_buffer(metadata, found)

    def _offer(self, lookup: Pointer, _: shortcuts.Misses, prepared: Prepared | None, feeds: list[Any]) -> bool:
        made_at, closing = Changes.count, self.runner.closing
        if prepared is None or prepared.is_special or closing.cancelled:
            return False
        with closing.entered():
            positions = range(len(feeds))
            return shortcuts.offer_plan(
                lookup, prepared.plan, feeds, positions, prepared.fetch_dtypes, made_at, closing
            )

    def named(self, feeds: Sequence[str], fetches: Sequence[str], targets: Sequence[str]) -> Parts:
        operations = [find_operation(self.graph, port_of(name)[0]) for name in targets]
        return [*map(self.tensor, feeds)], [*map(self.tensor, fetches)], operations

    def tensor(self, name: str) -> SymbolicTensor:
        try:
            if port_of(name)[1] != CONTROL:
                return find_tensor(self.graph, name)
        except errors.NotFoundError as error:
            raise invalid(error.message) from None
        raise invalid(f"{name!r} is not the name of a tensor")

    def set_up_partial_run(self, parts: Parts, handle: Pointer) -> None:
        name = f"partial_run;{next(_numbers)}"
        self._partial_runs[name] = PartialRun(self.runner, *parts)
        handle[0] = values.allocated(name)

    def run_partly(self, handle: str, parts: Parts, inputs: Pointer, outputs: Pointer) -> None:
        feeds, fetches, targets = parts
        self.runner.closing.check()
        run = self._partial_runs.get(handle)
        if run is None:
            raise invalid("Must run 'setup' before performing partial runs!")
        results = run.run(feeds, fed_values(feeds, inputs), fetches, targets)
        if run.finished:
            self._partial_runs.pop(handle, None)
        tensors.store(outputs, results, tensors.type_codes(fetch.dtype for fetch in fetches))

    def close(self) -> None:
        variables = [item for item in self.runner.environment.resources.values() if isinstance(item, Variable)]
        self._held += sum(getattr(variable.value, "nbytes", 0) for variable in variables)
        self.runner.close()
        shortcuts.forget()
        self._partial_runs.clear()
        open_sessions.discard(self)

    def delete(self) -> None:
        handles.release(self)
        self.close()
        del self.runner, self.model  # the runner's end deletes plugins' kernels
        endpoints.release_graph(self.graph, self._held)
