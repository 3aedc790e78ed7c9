"""Sends commands to one supervisor, and receives what it says."""

import asyncio
import os
import socket
from collections.abc import Callable
from contextlib import suppress

from checkerd.base.sockets import Channel
from checkerd.process.protocol import CommandSpec, FromSupervisor, KeptLock, Outcome, ToSupervisor


class SupervisorConnection:
    """Calls `on_outcome(self, outcome, reusable)` when a call ends, and with None when the supervisor has gone."""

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
        self.kept_lock: KeptLock | None = None
        self.since = loop.time()  # when it last became busy or idle
        self.greeted: asyncio.Future[int | None] = loop.create_future()  # gives an adopted one's lock
        loop.add_reader(connection, self._receive)

    def start(self, spec: CommandSpec, lock: int | None) -> None:
        self.call_id = spec["id"]
        self._send({"run": spec}, lock)

    def stop(self) -> None:
        self._send({"stop": self.call_id})

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._channel.socket)
        self._channel.socket.close()
        with suppress(OSError):
            os.unlink(self._path)
        if not self.greeted.done():
            self.greeted.set_result(None)

    def _send(self, message: ToSupervisor, lock: int | None = None) -> None:
        with suppress(ConnectionError):  # `_receive` is about to see the same
            self._channel.send(message, lock)

    def _receive(self) -> None:
        try:
            messages: list[FromSupervisor] = self._channel.receive()
        except EOFError:
            self._on_outcome(self, None, False)
            return
        for message in messages:
            self.kept_lock = message.get("hold")
            if "running" in message:
                self.call_id = message["running"]
                self.greeted.set_result(self._channel.take_descriptor())
            elif "outcome" in message:
                self._on_outcome(self, message["outcome"], message["reusable"])
