"""Ends a try's connections, whichever library made them, since a server that answers slowly never times out."""

import os
import socket
import sys
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

# Descriptors, since TLS replaces the socket object. The inode tells whether one has been closed and used again.
_opened: ContextVar[list[tuple[int, int]]] = ContextVar("opened")


class Connections:
    def __init__(self) -> None:
        self._opened: list[tuple[int, int]] = []

    def watch_this_thread(self) -> None:
        _opened.set(self._opened)

    def cut(self) -> None:
        for descriptor, inode in self._opened:
            with suppress(OSError):
                if os.fstat(descriptor).st_ino == inode:
                    with socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as copy:
                        copy.shutdown(socket.SHUT_RDWR)


def _note_connection(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "socket.connect":
        descriptor = arguments[0].fileno()
        _opened.get([]).append((descriptor, os.fstat(descriptor).st_ino))


sys.addaudithook(_note_connection)
