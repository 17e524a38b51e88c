"""One serving process: it loads the models, opens the ports, and drains them when it is told to stop."""

from __future__ import annotations

import asyncio
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import NoReturn

from tensorlet.base import settings
from tensorlet.compiler.machine import thread_count
from tensorlet.serving import configs, engine, rpc
from tensorlet.serving.catalog import Catalog
from tensorlet.serving.faults import log
from tensorlet.serving.options import ServerOptions
from tensorlet.serving.rest import RestApi
from tensorlet.serving.scheduling import CallQueue
from tensorlet.serving.service import ModelService
from tensorlet.serving.siblings import Siblings

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_SWITCH_SECONDS = 0.0005
"""How long a request waits for the interpreter, at each change of thread, while a new version is being compiled."""


class ModelServer:
    def __init__(
        self, options: ServerOptions, opener: engine.Opener = engine.open_model, siblings: Siblings | None = None
    ) -> None:
        self._options, self._siblings = options, siblings or Siblings()
        self._tls, self._metrics_path = configs.tls_config(options), configs.metrics_path(options)
        self._cores = max(1, thread_count() // options.workers)
        self.catalog = Catalog(options, opener, self._siblings.keep_config)

    def run(self, on_ready: Callable[[], object]) -> None:
        """For a process that does nothing else. A signal while the models load ends it at once."""
        options = self._options
        threads = options.tensorflow_intra_op_parallelism or options.tensorflow_session_parallelism
        settings.threads, settings.precision = threads or self._cores, options.precision or settings.precision
        sys.setswitchinterval(_SWITCH_SECONDS)
        gc.freeze()  # Requests wait while old versions are collected, so leave the modules out of that.
        for number in STOP_SIGNALS:
            signal.signal(number, lambda *_: leave())  # A container's first process ignores signals by default.
        self.load()

        async def until_signalled() -> None:
            loop, stop = asyncio.get_running_loop(), asyncio.Event()
            for number in STOP_SIGNALS:
                signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
            await self.serve(stop, on_ready)

        asyncio.run(until_signalled())

    def load(self) -> None:
        if (config := self._siblings.kept_config()) is None:
            self.catalog.start()
        else:
            self.catalog.follow(config)

    async def serve(self, stop: asyncio.Event, on_ready: Callable[[], object]) -> None:
        options, rules = self._options, self.catalog.batch_rules
        at_once = options.tensorflow_inter_op_parallelism or options.tensorflow_session_parallelism
        queue = self.queue = CallQueue((rules and rules.threads) or at_once or max(2, self._cores))
        service = ModelService(options, self.catalog, queue, self._siblings)
        servers, runners = self._siblings.servers(), []
        try:
            for server in servers:
                await server.start()
            if (config := self._siblings.kept_config()) is not None:  # It may have changed while the models loaded.
                self.catalog.follow(config)
            if options.port or options.grpc_socket_path:
                servers.append(rpc.grpc_server(service, self._tls))
                await servers[-1].start()
            if options.rest_port:
                runners.append(await RestApi(service, self._metrics_path).start(self._tls))
            threading.Thread(target=self.catalog.keep_up, name="tensorlet-versions", daemon=True).start()
            on_ready()
            await stop.wait()
            log(f"Draining {service.requests} request(s)")
        finally:
            self.catalog.stopped.set()
            service.draining.set()
            queue.drain()
            stopping = [server.stop(options.drain_seconds) for server in servers]
            await asyncio.gather(*stopping, *(runner.cleanup() for runner in runners))
            queue.close()


def announce(options: ServerOptions) -> None:
    secure = bool(options.ssl_config_file)
    places = [f"gRPC at {options.address(options.port)}{' with TLS' * secure}"] * bool(options.port)
    places += [f"gRPC at unix:{options.grpc_socket_path}"] * bool(options.grpc_socket_path)
    scheme = "https" if secure and not options.rest_api_without_tls else "http"
    places += [f"REST at {scheme}://{options.address(options.rest_port)}/v1/models"] * bool(options.rest_port)
    hint = ". Other machines cannot connect unless you give --host" * (options.host == ServerOptions.host)
    log(f"Serving {' and '.join(places)}{hint}")


def leave() -> NoReturn:
    """Ends the process without waiting for a version that is loading, or for a call that nobody wants any more."""
    sys.stderr.flush()
    os._exit(0)
