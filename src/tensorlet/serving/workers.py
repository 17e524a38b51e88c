"""Runs the server, in this process or in several that share the ports. A worker that dies is replaced."""

from __future__ import annotations

import multiprocessing
import os
import signal
import socket
import tempfile
import threading
from contextlib import suppress
from multiprocessing.connection import wait
from time import monotonic, sleep
from typing import Any

from tensorlet.serving import engine
from tensorlet.serving.faults import log, status_of
from tensorlet.serving.options import ServerOptions
from tensorlet.serving.server import STOP_SIGNALS, ModelServer, announce, leave
from tensorlet.serving.siblings import Siblings

_PAUSE = 1.0
"""Seconds before the next attempt, when a replacement has itself failed to start."""


def serve(options: ServerOptions, opener: engine.Opener = engine.open_model) -> None:
    """Ends after SIGTERM or Ctrl-C, once the requests have been answered."""
    for port in filter(None, (options.port, options.rest_port)):
        _check_free(options, port)
    if options.workers == 1:
        ModelServer(options, opener).run(lambda: announce(options))
        leave()
    with tempfile.TemporaryDirectory(prefix="tensorlet-") as folder:
        _Supervisor(options, opener, folder).run()


def _check_free(options: ServerOptions, port: int) -> None:
    """Before the models load. It also keeps two servers' workers from sharing a port."""
    try:
        family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
        with socket.socket(family) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
            probe.bind((options.host, port))
    except OSError as error:
        raise OSError(f"Cannot listen on {options.address(port)}: {error.strerror}") from None


class _Supervisor:
    """Each worker has a pipe, on which it sends None when it is ready, or why it could not start."""

    def __init__(self, options: ServerOptions, opener: engine.Opener, folder: str) -> None:
        self._options, self._opener, self._folder = options, opener, folder
        self._workers: dict[Any, tuple[int, Any]] = {}
        """The number and the process, by pipe."""

    def _start(self, number: int) -> None:
        context = multiprocessing.get_context("spawn")  # gRPC does not survive a fork
        ours, theirs = context.Pipe()
        siblings = Siblings(self._folder, number, self._options.workers)
        process = context.Process(target=_work, args=(self._options, self._opener, siblings, theirs))
        process.start()
        theirs.close()
        self._workers[ours] = number, process

    def run(self) -> None:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            with suppress(KeyboardInterrupt):
                for number in range(self._options.workers):
                    self._start(number)
                self._watch()
        finally:
            for number in STOP_SIGNALS:
                signal.signal(number, signal.SIG_IGN)
            for pipe in self._workers:
                pipe.close()
            deadline = monotonic() + self._options.drain_seconds + 2
            for _, process in self._workers.values():
                process.join(max(0, deadline - monotonic()))
                process.kill()

    def _watch(self) -> None:
        ready: set[int] = set()
        has_started = False
        while True:
            pipe: Any = wait(list(self._workers))[0]
            number, process = self._workers[pipe]
            try:
                failure = pipe.recv()
            except (EOFError, ConnectionError):
                failure = ""
            if failure is None:
                log(f"Worker {number} is ready, as process {process.pid}")
                ready.add(number)
                if not has_started and (has_started := len(ready) == self._options.workers):
                    announce(self._options)
                continue
            process.join()
            del self._workers[pipe]
            failure = failure or f"Worker {number} ended with status {process.exitcode}"
            if not has_started:
                raise RuntimeError(failure)
            log(f"{failure}. Starting another")
            sleep(_PAUSE * (number not in ready))
            ready.discard(number)
            self._start(number)


def _work(options: ServerOptions, opener: engine.Opener, siblings: Siblings, pipe: Any) -> None:
    def stop_when_closed() -> None:
        """The supervisor closes the pipe to stop its workers, and so does its death."""
        with suppress(EOFError, OSError):
            pipe.recv()
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop_when_closed, daemon=True).start()
    try:
        ModelServer(options, opener, siblings).run(lambda: pipe.send(None))
    except Exception as error:
        pipe.send(status_of(error)[1])
    leave()
