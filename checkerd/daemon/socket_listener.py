"""One of the daemon's Unix sockets."""

import asyncio
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

import anyio

from checkerd.base import sockets
from checkerd.base.errors import Refused

_CHECK_INTERVAL = 2.0
_ACCEPT_RETRY = 0.25
_ACCEPTS_IN_A_ROW = 100


class Listener:
    """Under root it gets `mode` and `group`. Another user's is theirs alone: strangers may share their group."""

    def __init__(
        self,
        path: str,
        mode: int,
        group: int | None,
        protocol: Callable[[], asyncio.Protocol],
        on_fault: Callable[[str | None], None],
    ) -> None:
        self._path = path
        self._mode = mode
        self._group = group
        self._protocol = protocol
        self._on_fault = on_fault
        self._loop = asyncio.get_running_loop()
        self._listener: socket.socket | None = None
        self._arriving: set[asyncio.Task[object]] = set()
        self._is_starved = False

    async def open(self) -> None:
        try:
            listener = self._listen()
        except OSError as error:
            raise Refused(f"cannot listen on {self._path}: {error.strerror}") from None
        self.close()
        listener.setblocking(False)
        self._listener, self._is_starved = listener, False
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
                    await self.open()
                if not self._is_starved:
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
                self._is_starved = False
                return
            except OSError as error:
                self._is_starved = True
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
