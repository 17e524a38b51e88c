"""What the two ports share: taking requests on or shedding them, running them, and counting them."""

from __future__ import annotations

import asyncio
from time import perf_counter
from types import TracebackType
from typing import Any

from tensorlet.base import errors
from tensorlet.formats import messages
from tensorlet.serving import metrics, protocol
from tensorlet.serving.calls import Work
from tensorlet.serving.catalog import Catalog
from tensorlet.serving.faults import code_of, error_of, status_of
from tensorlet.serving.options import ServerOptions
from tensorlet.serving.scheduling import CallQueue
from tensorlet.serving.servables import Servable
from tensorlet.serving.siblings import Siblings

RECEIVING_SECONDS = 30.0
"""How long a request may hold its place while it is still arriving."""

_CODE_NAMES = {number: name for name, number in messages.error.Code.items()}
_PROGRESS = [protocol.ModelVersionStatus.State.Value(name) for name in ("LOADING", "UNLOADING", "END", "AVAILABLE")]
"""Of the states that workers give for one version, the first of these is reported."""


class ModelService:
    """Only the event loop's thread uses it."""

    def __init__(self, options: ServerOptions, catalog: Catalog, queue: CallQueue, siblings: Siblings) -> None:
        self.options, self.catalog, self.queue, self.siblings = options, catalog, queue, siblings
        self.requests = self.bytes = 0
        """What has been taken on."""
        self.draining = asyncio.Event()
        siblings.answers.update(status=self._own_status, reload=self._own_reload, metrics=self._own_metrics)

    async def status(self, spec: Any) -> Any:
        """A version is only AVAILABLE once it is in every worker, as the client's next request may go to any."""
        response = self.catalog.status(spec)
        for reply in (await self.siblings.ask_others("status", spec.SerializeToString())).values():
            theirs = {
                each.version: each for each in protocol.GetModelStatusResponse.FromString(reply).model_version_status
            }
            for own in response.model_version_status:
                other = theirs.get(own.version, protocol.ModelVersionStatus(version=own.version, state="LOADING"))
                if own.state == own.AVAILABLE or own.version in theirs:
                    own.CopyFrom(min(own, other, key=lambda each: _PROGRESS.index(each.state)))
        return response

    async def _own_status(self, spec: bytes) -> bytes:
        try:
            return self.catalog.status(protocol.ModelSpec.FromString(spec)).SerializeToString()
        except errors.OpError:
            return b""

    async def reload(self, config: Any) -> None:
        if not self.options.enable_config_reload:
            message = "Reloading the config over the network is off. Start the server with --enable_config_reload"
            raise errors.PermissionDeniedError(None, None, message)
        data = config.SerializeToString()
        replies = await asyncio.shield(self._reload_everywhere(data))
        for status in map(protocol.StatusProto.FromString, replies):
            if status.error_code:
                raise error_of((status.error_code, status.error_message))

    async def _reload_everywhere(self, config: bytes) -> list[bytes]:
        own, others = await asyncio.gather(self._own_reload(config), self.siblings.ask_others("reload", config, None))
        return [own, *others.values()]

    async def _own_reload(self, data: bytes) -> bytes:
        config = protocol.ModelServerConfig.FromString(data)
        try:
            await asyncio.to_thread(self.catalog.reload, config)
        except Exception as error:
            code, message = status_of(error)
            return protocol.StatusProto(error_code=code, error_message=message).SerializeToString()
        return b""

    async def metrics_page(self) -> bytes:
        replies = {self.siblings.number: await self._own_metrics(b""), **await self.siblings.ask_others("metrics", b"")}
        return metrics.page(replies, labelled=self.options.workers > 1)

    async def _own_metrics(self, _: bytes) -> bytes:
        metrics.QUEUED.get_cell().set(self.requests)
        return metrics.snapshot()


class Admission:
    """One request's stay, from before its body is read until it is answered. Past the limits, entering it fails."""

    def __init__(self, service: ModelService, api: str, entrypoint: str) -> None:
        self._service, self._api, self._entrypoint = service, api, entrypoint
        self._model, self._bytes, self._start = "(unknown)", 0, perf_counter()
        self._held: Servable | None = None

    def __enter__(self) -> Admission:
        service = self._service
        if service.requests >= service.options.max_queued_requests:
            metrics.REQUESTS.get_cell(self._model, "UNAVAILABLE").increase_by(1)
            raise _overloaded("max_queued_requests", service.options.max_queued_requests)
        service.requests += 1
        return self

    def holds(self, size: int) -> None:
        """The request now takes this many bytes."""
        service, more = self._service, size - self._bytes
        if service.bytes + more > service.options.max_queued_bytes:
            raise _overloaded("max_queued_bytes", service.options.max_queued_bytes)
        service.bytes += more
        self._bytes += more

    def find(self, spec: Any) -> Servable:
        """Only configured names become labels, since a metric keeps every label that it is given."""
        if spec.name in self._service.catalog.models:
            self._model = spec.name
        self._held = self._service.catalog.find(spec)
        return self._held

    async def run(self, work: Work, deadline: float | None) -> Any:
        self.holds(max(self._bytes, work.size))
        start = perf_counter()
        outputs = [await self._service.queue.run(signature, inputs, deadline) for signature, inputs in work.runs]
        if outputs:
            metrics.RUNTIME_LATENCY.get_cell(self._model, self._api, "Tensorlet").add((perf_counter() - start) * 1e6)
        return work.answer(*outputs)

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._held = None
        self._service.requests -= 1
        self._service.bytes -= self._bytes
        if error is None:
            cell = metrics.REQUEST_LATENCY.get_cell(self._model, self._api, self._entrypoint)
            cell.add((perf_counter() - self._start) * 1e6)
        metrics.REQUESTS.get_cell(self._model, _CODE_NAMES[code_of(error) if error else errors.OK]).increase_by(1)


def _overloaded(flag: str, limit: int) -> errors.OpError:
    return errors.UnavailableError(None, None, f"The server is overloaded: --{flag} is {limit}. Try again")
