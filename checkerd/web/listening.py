"""Opens the dashboard's socket, gives up root, and lets another `checker web` find the server."""

import fcntl
import ipaddress
import os
import pwd
import socket
from collections.abc import Iterator
from contextlib import suppress

from checkerd.base.errors import Refused
from checkerd.config.web import WebSection, WebSettings

SERVICE_USER = "checkerd-web"


class ServerFile:
    """Holds the server's URL in a file, which the server keeps locked while it runs."""

    def __init__(self, folder: str) -> None:
        self._path = f"{folder}/serving"

    def other_server(self) -> str | None:
        with (
            suppress(FileNotFoundError),
            open(os.open(self._path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)) as file,
        ):
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return file.read(1000)
        return None

    def announce(self, url: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._path)
        file = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL)
        os.fchmod(file, 0o640)
        os.write(file, url.encode())
        fcntl.flock(file, fcntl.LOCK_EX)


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        problem = (error.strerror or "").partition(" (")[0]
        raise Refused(f"cannot listen on {host} port {port}: {problem}; set 'web.listen', or use --listen") from None
    # Connections inherit it. Without it, an answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def is_on_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def base_url(web: WebSection, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(web.listen[0], web.listen[0])
    return web.url or f"http://{f'[{host}]' if ':' in host else host}:{port}"


def become_service_user(settings: WebSettings, listener: socket.socket) -> Iterator[str]:
    """Gives up root where the installation has a user for that. Yields warnings."""
    if not is_on_loopback(listener):
        yield "this is plain HTTP beyond loopback, so logins can be overheard; put a TLS proxy in front"
    if os.geteuid() == 0 and settings.is_for_system:
        with suppress(KeyError):
            account = pwd.getpwnam(SERVICE_USER)
            os.initgroups(SERVICE_USER, account.pw_gid)
            os.setgid(account.pw_gid)
            os.setuid(account.pw_uid)
    if os.geteuid() == 0:
        yield "serving as root; on a server, use checkerd-web.service"
