"""The gRPC port: PredictionService, ModelService and the standard health service."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from functools import partial
from time import monotonic
from typing import Any

import grpc

from tensorlet.base import errors
from tensorlet.formats.messages import DecodeError
from tensorlet.serving import calls, protocol
from tensorlet.serving.faults import invalid, status_of
from tensorlet.serving.options import ServerOptions
from tensorlet.serving.service import RECEIVING_SECONDS, Admission, ModelService

_CODES = {code.value[0]: code for code in grpc.StatusCode}
_INFERENCE = {
    "Predict": (protocol.PredictRequest, calls.predict),
    "Classify": (protocol.ExamplesRequest, calls.classify),
    "Regress": (protocol.ExamplesRequest, calls.regress),
    "MultiInference": (protocol.MultiInferenceRequest, calls.multi_inference),
    "GetModelMetadata": (protocol.GetModelMetadataRequest, calls.metadata),
}
_SERVICES = ("PredictionService", "ModelService")
_HEALTHY_NAMES = {"", *_SERVICES, *(f"tensorflow.serving.{name}" for name in _SERVICES)}


def grpc_server(service: ModelService, tls: Any) -> grpc.aio.Server:
    """Bound to its addresses, and yet to be started."""
    options, methods = service.options, _Methods(service)
    server = grpc.aio.server(options=_arguments(options))
    handlers = {
        "tensorflow.serving.PredictionService": {name: _unary(partial(methods.infer, name)) for name in _INFERENCE},
        "tensorflow.serving.ModelService": {
            "GetModelStatus": _unary(methods.status),
            "HandleReloadConfigRequest": _unary(methods.reload),
        },
    }
    if options.enable_grpc_healthcheck_service:
        watch = grpc.unary_stream_rpc_method_handler(methods.watch, protocol.HealthCheckRequest.FromString)
        handlers["grpc.health.v1.Health"] = {"Check": _unary(methods.check), "Watch": watch}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(*pair) for pair in handlers.items()])
    addresses = [options.address(options.port)] * bool(options.port)
    for address in addresses + [f"unix:{options.grpc_socket_path}"] * bool(options.grpc_socket_path):
        if tls is None:
            server.add_insecure_port(address)
        else:
            pair, authority = (tls.server_key.encode(), tls.server_cert.encode()), tls.custom_ca.encode() or None
            server.add_secure_port(address, grpc.ssl_server_credentials([pair], authority, tls.client_verify))
    return server


def _arguments(options: ServerOptions) -> list[tuple[str, Any]]:
    found: dict[str, Any] = {
        "grpc.max_receive_message_length": min(options.max_request_bytes, 2**31 - 1),
        "grpc.so_reuseport": int(options.workers > 1),  # or two servers could share a port by mistake
        "grpc.http2.bdp_probe": 0,  # or gRPC would take in megabytes of each request before it can be refused
        "grpc.http2.max_frame_size": 1 << 20,  # which that probing would have raised
    }
    for argument in filter(None, options.grpc_channel_arguments.split(",")):
        name, equals, value = map(str.strip, argument.partition("="))
        if not equals:
            raise invalid(f"--grpc_channel_arguments takes NAME=VALUE, not {argument!r}")
        found[name] = int(value) if value.removeprefix("-").isdecimal() else value
    return list(found.items())


def _unary(method: Callable[[Any], Awaitable[Any]]) -> Any:
    """Declared as a stream of requests, which is the same on the wire, so that a request can be refused unread."""

    async def handle(requests: object, context: Any) -> bytes:
        try:
            return (await method(context)).SerializeToString()
        except Exception as error:
            code, message = status_of(error)
        context.set_code(_CODES[code])  # `abort` raises an exception that is part of a cycle, with the request in it
        context.set_details(message)
        return b""

    return grpc.stream_unary_rpc_method_handler(handle)


async def _read(context: Any) -> bytes:
    async with asyncio.timeout(RECEIVING_SECONDS):
        data = await context.read()
    if data is grpc.aio.EOF:
        raise errors.ResourceExhaustedError(None, None, "No request came, or it was larger than --max_request_bytes")
    return data


def _parsed(data: bytes, message_type: Any) -> Any:
    try:
        return message_type.FromString(data)
    except DecodeError:
        raise invalid(f"The request is not a valid {message_type.DESCRIPTOR.name}") from None


async def _receive(context: Any, message_type: Any) -> Any:
    return _parsed(await _read(context), message_type)


class _Methods:
    def __init__(self, service: ModelService) -> None:
        self._service, limit = service, service.options.grpc_max_threads
        self._turn = asyncio.Semaphore(limit) if limit else nullcontext()
        self._usual_bytes = 0

    async def _admitted(self, context: Any, admission: Admission) -> bytes:
        """gRPC tells a request's size only when all of it is in memory. Until then it counts as the latest ones did."""
        admission.holds(self._usual_bytes)
        data = await _read(context)
        self._usual_bytes += (min(len(data), self._service.options.max_request_bytes) - self._usual_bytes) // 16
        admission.holds(len(data))
        return data

    async def infer(self, name: str, context: Any) -> Any:
        request_type, translate = _INFERENCE[name]
        deadline = None if (seconds := context.time_remaining()) is None else monotonic() + seconds
        with Admission(self._service, name, "GRPC") as admission:
            request = _parsed(await self._admitted(context, admission), request_type)
            if name == "MultiInference" and not request.tasks:
                raise invalid("A MultiInferenceRequest needs a task")
            spec = request.tasks[0].model_spec if name == "MultiInference" else request.model_spec
            async with self._turn:
                return await admission.run(translate(admission.find(spec), request, self._service.options), deadline)

    async def status(self, context: Any) -> Any:
        return await self._service.status((await _receive(context, protocol.GetModelStatusRequest)).model_spec)

    async def reload(self, context: Any) -> Any:
        await self._service.reload((await _receive(context, protocol.ReloadConfigRequest)).config)
        return protocol.ReloadConfigResponse(status=protocol.StatusProto())

    def _health(self, name: str) -> Any:
        known = "NOT_SERVING" if self._service.draining.is_set() else "SERVING"
        return protocol.HealthCheckResponse(status=known if name in _HEALTHY_NAMES else "SERVICE_UNKNOWN")

    async def check(self, context: Any) -> Any:
        if (name := (await _receive(context, protocol.HealthCheckRequest)).service) not in _HEALTHY_NAMES:
            raise errors.NotFoundError(None, None, f"There is no service named {name!r}")
        return self._health(name)

    async def watch(self, request: Any, context: Any) -> None:
        """It ends when the server drains, which would otherwise wait for it."""
        await context.write(self._health(request.service).SerializeToString())
        await self._service.draining.wait()
        await context.write(self._health(request.service).SerializeToString())
