"""Opens Unix sockets, and sends JSON lines and descriptors over them."""

import json
import os
import socket
from collections.abc import Callable
from typing import Any


def listen(path: str) -> socket.socket:
    def bind(listener: socket.socket, address: str) -> None:
        listener.bind(address)
        os.chmod(address, 0o600)  # before it listens, so nobody gets in under the umask's mode
        listener.listen(socket.SOMAXCONN)

    return _open(path, bind)


def connect(path: str) -> socket.socket:
    return _open(path, socket.socket.connect)


def peer_uid(connection: socket.socket) -> int:
    return memoryview(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)).cast("I")[1]


def _open(path: str, attach: Callable[[socket.socket, str], None]) -> socket.socket:
    # A socket's address holds 107 bytes; going through its folder's descriptor lifts that limit.
    folder = os.open(os.path.dirname(path), os.O_PATH)
    try:
        with socket.socket(socket.AF_UNIX) as opened:  # closed if `attach` fails
            attach(opened, f"/proc/self/fd/{folder}/{os.path.basename(path)}")
            return socket.socket(fileno=opened.detach())
    finally:
        os.close(folder)


class Channel:
    """Carries messages over a blocking socket, and keeps the descriptors that come with them for `take_descriptor`."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._descriptors: list[int] = []
        self._partial = bytearray()

    def send(self, message: object, descriptor: int | None = None) -> None:
        line = json.dumps(message).encode() + b"\n"
        sent = 0 if descriptor is None else socket.send_fds(self.socket, [line], [descriptor])
        if sent < len(line):
            self.socket.sendall(line[sent:])

    def receive(self) -> list[Any]:
        """Returns the messages that one read completes. Raises EOFError when the other end has gone."""
        try:
            data, descriptors, _, _ = socket.recv_fds(self.socket, 1 << 16, 1)
        except ConnectionError:
            raise EOFError from None
        if not data:
            raise EOFError
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        self._descriptors += descriptors
        self._partial += data
        if b"\n" not in data:
            return []
        *lines, self._partial = self._partial.split(b"\n")
        return [json.loads(line.decode()) for line in lines]

    def take_descriptor(self) -> int | None:
        return self._descriptors.pop() if self._descriptors else None
