"""How worker processes ask each other things: by gRPC, through Unix sockets in a folder that is only theirs."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

import grpc

from tensorlet.serving import protocol

_PATIENCE = 5.0
_ANY_SIZE = [("grpc.max_receive_message_length", -1)]


class Siblings:
    """With no `folder`, this process is the only one."""

    def __init__(self, folder: str = "", number: int = 0, count: int = 1) -> None:
        self.number, self._folder = number, Path(folder) if folder else None
        self._others = [other for other in range(count) if other != number]
        self.answers: dict[str, Callable[[bytes], Awaitable[bytes]]] = {}
        """What this worker does for each question."""

    def _address(self, number: int) -> str:
        return f"unix:{self._folder}/{number}.socket"

    def servers(self) -> list[grpc.aio.Server]:
        if self._folder is None:
            return []
        server = grpc.aio.server(options=_ANY_SIZE)
        handlers = {name: grpc.unary_unary_rpc_method_handler(partial(self._answer, name)) for name in self.answers}
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("worker", handlers)])
        server.add_insecure_port(self._address(self.number))
        return [server]

    async def _answer(self, name: str, question: bytes, context: object) -> bytes:
        return await self.answers[name](question)

    async def ask_others(self, name: str, question: bytes, seconds: float | None = _PATIENCE) -> dict[int, bytes]:
        """The answers by worker. One that is starting, or has died, gives none."""

        async def ask(number: int) -> bytes | None:
            async with grpc.aio.insecure_channel(self._address(number), _ANY_SIZE) as channel:
                try:
                    return await channel.unary_unary(f"/worker/{name}")(question, timeout=seconds)
                except grpc.RpcError:
                    return None

        replies = await asyncio.gather(*map(ask, self._others))
        return {number: reply for number, reply in zip(self._others, replies) if reply is not None}

    def keep_config(self, config: Any) -> None:
        """For workers that start later."""
        if self._folder is not None:
            (draft := self._folder / f"{self.number}.config").write_bytes(config.SerializeToString())
            draft.replace(self._folder / "config")

    def kept_config(self) -> Any:
        if self._folder is None or not (self._folder / "config").exists():
            return None
        return protocol.ModelServerConfig.FromString((self._folder / "config").read_bytes())
