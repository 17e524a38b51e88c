"""The REST port: /v1/models, and the page of metrics."""

from __future__ import annotations

import asyncio
import re
import ssl
import tempfile
from contextlib import nullcontext
from pathlib import Path
from time import monotonic
from typing import Any
from urllib.parse import unquote

from aiohttp import web
from google.protobuf import json_format

from tensorlet.base import errors
from tensorlet.serving import json_forms, protocol
from tensorlet.serving.faults import invalid, status_of
from tensorlet.serving.service import RECEIVING_SECONDS, Admission, ModelService

_PATH = re.compile(
    r"/v1/models(?:/(?P<name>[^/:]+))?(?:/versions/(?P<version>[0-9]{1,18})|/labels/(?P<label>[^/:]+))?"
    r"(?:(?P<metadata>/metadata)|:(?P<method>classify|regress|predict))?",
    re.IGNORECASE,
)
_METHODS = {"predict": json_forms.predict, "classify": json_forms.classify, "regress": json_forms.regress}
_HTTP_STATUSES = {
    errors.CANCELLED: 499,
    errors.INVALID_ARGUMENT: 400,
    errors.DEADLINE_EXCEEDED: 504,
    errors.NOT_FOUND: 404,
    errors.ALREADY_EXISTS: 409,
    errors.PERMISSION_DENIED: 403,
    errors.RESOURCE_EXHAUSTED: 429,
    errors.FAILED_PRECONDITION: 400,
    errors.ABORTED: 409,
    errors.OUT_OF_RANGE: 400,
    errors.UNIMPLEMENTED: 501,
    errors.UNAVAILABLE: 503,
    errors.UNAUTHENTICATED: 401,
}
_CORS = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Allow-Methods": "POST, GET",
    "Access-Control-Allow-Headers": "Content-Type",
}


class _TooLarge(errors.ResourceExhaustedError):
    """HTTP has a status of its own for this, which clients do not retry."""


class RestApi:
    def __init__(self, service: ModelService, metrics_path: str | None) -> None:
        self._service, self._options, self._metrics_path = service, service.options, metrics_path
        self._headers = {"Content-Type": "application/json"} | (
            _CORS if service.options.rest_api_enable_cors_support else {}
        )
        limit = service.options.rest_api_num_threads
        self._turn = asyncio.Semaphore(limit) if limit else nullcontext()

    async def start(self, tls: Any) -> web.ServerRunner:
        options = self._options
        server = web.Server(self._handle, access_log=None, handler_cancellation=True)
        runner = web.ServerRunner(server, shutdown_timeout=options.drain_seconds)
        await runner.setup()
        context = None if tls is None or options.rest_api_without_tls else _tls_context(tls)
        site = web.TCPSite(runner, options.host, options.rest_port, ssl_context=context, reuse_port=options.workers > 1)
        await site.start()
        return runner

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        try:
            if request.path == self._metrics_path:
                page = await self._service.metrics_page()
                return web.Response(body=page, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})
            status, body = 200, json_forms.write(await self._answer(request))
        except Exception as error:
            code, message = status_of(error)
            status = 413 if isinstance(error, _TooLarge) else _HTTP_STATUSES.get(code, 500)
            body = json_forms.write({"error": message})
        return web.Response(status=status, body=body, headers=self._headers)

    async def _answer(self, request: web.BaseRequest) -> object:
        path, verb = request.rel_url.raw_path, request.method
        if not path.lower().startswith("/v1/"):
            raise errors.NotFoundError(None, None, "Not found. Models are at /v1/models/NAME")
        if verb == "OPTIONS" and "Origin" in request.headers:
            return {}
        found = _PATH.fullmatch(path)
        if not found or verb != ("POST" if found["method"] else "GET"):
            raise invalid(f"Malformed request: {verb} {path}")
        spec = protocol.ModelSpec(name=unquote(found["name"] or ""))
        if found["version"]:
            spec.version.value = int(found["version"])
        elif found["label"]:
            spec.version_label = unquote(found["label"])
        if found["method"]:
            return await self._infer(request, spec, found["method"].lower())
        if not found["metadata"]:
            return _as_json(await self._service.status(spec))
        servable = self._service.catalog.find(spec)
        servable.describe(spec)
        return {"model_spec": _as_json(spec), "metadata": {"signature_def": _as_json(servable.definitions)}}

    async def _infer(self, request: web.BaseRequest, spec: Any, method: str) -> object:
        seconds = self._options.rest_api_timeout_in_ms / 1000 or None
        deadline = seconds and monotonic() + seconds
        with Admission(self._service, method, "REST") as admission:
            async with asyncio.timeout(seconds):
                body = await self._receive(request, admission)
                async with self._turn:
                    work = _METHODS[method](admission.find(spec), json_forms.parse(body), self._options)
                    return await admission.run(work, deadline)

    async def _receive(self, request: web.BaseRequest, admission: Admission) -> bytes:
        """A compressed body is counted as it unpacks."""
        chunks, size, limit = [], 0, self._options.max_request_bytes
        if (request.content_length or 0) <= limit:
            if request.headers.get("Expect", "").lower() == "100-continue":  # or curl would wait for a second
                await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
                request.writer.output_size = 0
            try:
                async with asyncio.timeout(RECEIVING_SECONDS):
                    while (chunk := await request.content.readany()) and (size := size + len(chunk)) <= limit:
                        admission.holds(size)
                        chunks.append(chunk)
            except (web.RequestPayloadError, ConnectionError) as error:
                raise invalid(f"The request's body cannot be read: {error}") from None
            if size <= limit:
                return b"".join(chunks)
        raise _TooLarge(None, None, f"The request is larger than --max_request_bytes, which is {limit}")


def _as_json(message: Any) -> object:
    return json_format.MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )


def _tls_context(tls: Any) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.TemporaryDirectory() as folder:  # Python takes a key only from a file.
        (chain := Path(folder, "chain.pem")).write_text(f"{tls.server_key}\n{tls.server_cert}")
        context.load_cert_chain(chain, password="")
    if tls.client_verify:
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(cadata=tls.custom_ca)
    return context
