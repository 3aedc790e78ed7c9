"""Listens on one of the daemon's Unix sockets. It uses asyncio, whose protocols serve the connections."""

import asyncio
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NoReturn

import anyio

from checkerd.base import sockets
from checkerd.base.errors import Refused

_CHECK_INTERVAL = 2.0
_ACCEPT_RETRY = 0.25
_ACCEPTS_IN_A_ROW = 100


@dataclass(eq=False)
class SocketListener:
    """Gives the socket its mode and group only under root. Another user's is private: strangers may share the group."""

    _path: str
    _mode: int
    _group: int | None
    _protocol: Callable[[], asyncio.Protocol]
    _on_fault: Callable[[str | None], None]
    _loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)
    _listener: socket.socket | None = None
    _arriving: set[asyncio.Task[object]] = field(default_factory=set)
    _cannot_accept: bool = False

    def open(self) -> None:
        try:
            listener = self._listen()
        except OSError as error:
            raise Refused(f"cannot listen on {self._path}: {error.strerror}") from None
        self.close()
        listener.setblocking(False)
        self._listener, self._cannot_accept = listener, False
        self._loop.add_reader(listener, self._accept, listener)

    def close(self) -> None:
        if self._listener:
            self._loop.remove_reader(self._listener)
            self._listener.close()
            self._listener = None

    async def keep_open(self) -> NoReturn:
        """Makes the socket's file again if it is deleted, or no client could reach the daemon."""
        while True:
            await anyio.sleep(_CHECK_INTERVAL)
            try:
                if not os.path.exists(self._path):
                    self.open()
                if not self._cannot_accept:
                    self._on_fault(None)
            except Refused as error:
                self._on_fault(str(error))

    def _try_again(self, listener: socket.socket) -> None:
        if listener is self._listener:
            self._loop.add_reader(listener, self._accept, listener)
            self._accept(listener)  # the fault must clear though nobody is waiting

    def _accept(self, listener: socket.socket) -> None:
        # With no descriptor left, asyncio's own server logs a traceback for each place in the backlog.
        for _ in range(_ACCEPTS_IN_A_ROW):
            try:
                connection, _ = listener.accept()
            except (BlockingIOError, ConnectionAbortedError):
                self._cannot_accept = False
                return
            except OSError as error:
                self._cannot_accept = True
                self._on_fault(f"cannot take a connection on {self._path}: {error.strerror}; clients wait meanwhile")
                self._loop.remove_reader(listener)
                self._loop.call_later(_ACCEPT_RETRY, self._try_again, listener)
                return
            task = self._loop.create_task(self._loop.connect_accepted_socket(self._protocol, connection))
            self._arriving.add(task)
            task.add_done_callback(self._arriving.discard)

    def _listen(self) -> socket.socket:
        os.makedirs(os.path.dirname(self._path), 0o755, exist_ok=True)
        with suppress(FileNotFoundError):
            os.unlink(self._path)
        listener = sockets.listen(self._path)
        if os.geteuid() == 0:
            os.chown(self._path, -1, self._group or 0)
            os.chmod(self._path, self._mode)
        return listener
