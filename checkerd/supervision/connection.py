"""The connection to one supervisor."""

import asyncio
import os
import socket
from collections.abc import Callable
from contextlib import suppress

from checkerd.base.sockets import Channel
from checkerd.process.lock_kept_for_survivors import Hold
from checkerd.process.protocol import CommandSpec, Outcome


class SupervisorConnection:
    """Calls `on_outcome(link, outcome, reusable)` when a call ends, and with None when the supervisor has gone."""

    __slots__ = ("_channel", "_on_outcome", "_path", "call_id", "greeted", "hold", "since")

    def __init__(
        self,
        connection: socket.socket,
        path: str,
        on_outcome: Callable[["SupervisorConnection", Outcome | None, bool], None],
    ) -> None:
        loop = asyncio.get_running_loop()
        self._channel = Channel(connection)
        self._path = path
        self._on_outcome = on_outcome
        self.call_id: str | None = None
        self.hold: Hold | None = None
        self.since = loop.time()
        self.greeted: asyncio.Future[int | None] = loop.create_future()
        loop.add_reader(connection, self._hear)

    def start(self, spec: CommandSpec, lock: int | None) -> None:
        self.call_id = spec["id"]
        self._send({"run": spec}, [] if lock is None else [lock])

    def stop(self) -> None:
        self._send({"stop": self.call_id}, [])

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._channel.socket)
        self._channel.socket.close()
        with suppress(OSError):
            os.unlink(self._path)
        if not self.greeted.done():
            self.greeted.set_result(None)

    def _send(self, message: object, descriptors: list[int]) -> None:
        with suppress(ConnectionError):  # `_hear` is about to see the same
            self._channel.send(message, descriptors)

    def _hear(self) -> None:
        try:
            messages = self._channel.receive()
        except EOFError:
            self._on_outcome(self, None, False)
            return
        for message in messages:
            self.hold = message.get("hold")
            if "running" in message:
                self.call_id = message["running"]
                self.greeted.set_result(self._channel.take_descriptor())
            elif "outcome" in message:
                self._on_outcome(self, message["outcome"], message["reusable"])
