"""Finding a scheduler's workers, and making a worker ready to hold tasks."""

from __future__ import annotations

import asyncio
import os
import pickle
from collections.abc import Collection

from tensorlet.base import errors
from tensorlet.core.arrays import invalid
from tensorlet.distributed._peers import HANDLER, Peers, unavailable
from tensorlet.distributed._service import install

_POLL_SECONDS = 0.2


async def registered(peers: Peers, scheduler: str) -> list[str]:
    """The addresses of the scheduler's workers, some of which may have stopped."""
    workers = await peers.call(scheduler, "ncores", {})
    if not isinstance(workers, dict):
        raise invalid(f"{scheduler} is not a Dask scheduler")
    return sorted(workers)


async def spare(
    peers: Peers, scheduler: str, count: int, taken: Collection[str | None], suspect: Collection[str]
) -> list[str]:
    """That many workers which answer, waiting up to the timeout for them to come. `suspect` ones come last."""
    deadline, found = peers.loop.time() + peers.timeout, list[str]()
    pings: dict[str, asyncio.Future[bool]] = {}

    async def answers(address: str) -> bool:
        try:
            await peers.ping(address)
        except errors.UnavailableError:
            return False
        return True

    try:
        while len(found) < count:
            if peers.loop.time() > deadline:
                message = f"{count} free worker(s) are needed, but the scheduler at {scheduler} has {len(found)}"
                raise unavailable(f"{message} after {peers.timeout:g} s")
            for address in await registered(peers, scheduler):
                if address not in taken and address not in pings:
                    pings[address] = asyncio.ensure_future(answers(address))
            await (asyncio.wait(pings.values(), timeout=_POLL_SECONDS) if pings else asyncio.sleep(0))
            found = [address for address, ping in pings.items() if ping.done() and ping.result()]
            if len(found) < count:
                await asyncio.sleep(_POLL_SECONDS)
    finally:
        for ping in pings.values():
            ping.cancel()
    return sorted(found, key=lambda address: (address in suspect, address))[:count]


async def prepare(peers: Peers, address: str, timeout: float | None) -> None:
    """As in TensorFlow, this waits for a worker that is still starting, unless GRPC_FAIL_FAST is true."""
    patient = os.environ.get("GRPC_FAIL_FAST", "").lower() not in ("true", "1")
    kind = (await peers.call(address, "identity", {}, timeout=timeout, patient=patient))["type"]
    if kind in ("Scheduler", "Nanny"):
        raise invalid(f"{address} is a Dask {kind.lower()}, not a worker")
    if kind != HANDLER:
        try:
            answer = await peers.call(address, "run", {"function": pickle.dumps(install)})
        except errors.UnavailableError as error:
            raise unavailable(f"{error.message}. Is Tensorlet installed there?") from None
        if answer["status"] != "OK":
            raise errors.InternalError(None, None, f"{address} cannot hold tasks: {answer['exception_text']}")
