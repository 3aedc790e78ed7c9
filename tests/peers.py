"""Servers on loopback, for notifiers and commands to talk to."""

import email
import email.policy
import random
import re
import socket
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from aiosmtpd.controller import Controller


def free_port():
    """Below the kernel's own range, which is also where Zabbix wants it."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", random.randrange(20000, 32000))) as probe:
            return probe.getsockname()[1]


class MailServer:
    def __init__(self):
        self.port = free_port()
        self.url = f"smtp://127.0.0.1:{self.port}"
        self.envelopes = []
        self._controller = None

    def start(self, **options):
        self._controller = Controller(self, hostname="127.0.0.1", port=self.port, ready_timeout=30, **options)
        self._controller.start()

    def stop(self):
        if self._controller:
            self._controller.stop()

    async def handle_DATA(self, server, session, envelope):
        self.envelopes.append(envelope)
        return "250 OK"

    @property
    def mails(self):
        return [email.message_from_bytes(each.content, policy=email.policy.default) for each in self.envelopes]


class WebRequest(NamedTuple):
    path: str
    headers: dict
    body: str
    status: int
    method: str


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode(), self.server.status
        status = status(self.path, body) if callable(status) else status
        self.server.requests.append(WebRequest(self.path, dict(self.headers), body, status, self.command))
        self.server.is_answering.wait()
        self.send_response(status)
        for name, value in ({"Content-Length": len(self.server.answer)} | self.server.answer_headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(self.server.answer)

    do_GET = do_PUT = do_POST

    def log_message(self, *args):
        pass


class WebServer(ThreadingHTTPServer):
    """`status` may be a function of the path and the body."""

    request_queue_size = 256

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.address = f"127.0.0.1:{self.server_port}"
        self.requests = []
        self.status, self.answer, self.answer_headers = 200, b"OK", {}
        self.is_answering = threading.Event()
        self.is_answering.set()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    @property
    def paths(self):
        """Of the requests that it took, without the id of the run that a Healthchecks ping carries."""
        return [re.sub(r"[?&]rid=[^&]*", "", request.path) for request in self.requests if request.status == 200]

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):  # a client may have been ended while it waited
            super().handle_error(request, address)

    def __exit__(self, *details):
        self.is_answering.set()
        self.shutdown()
        super().__exit__(*details)
