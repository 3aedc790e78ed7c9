"""Serves the control socket.

A request is a line `{"op": …, "args": {…}}`. Its answer is a line with `result`, or with `error` and `exit_status`.
If something does not exist, `missing` has the problem and the fix apart.
"""

import asyncio
import traceback
from collections import deque
from functools import cache, cached_property
from typing import Any, ClassVar, cast, get_origin, get_type_hints

import msgspec

from checkerd.api.client import MAX_REQUEST_BYTES, REQUEST_TOO_LARGE
from checkerd.api.operation import Attributed, Handlers
from checkerd.base.errors import NotFound, Refused
from checkerd.base.sockets import peer_uid
from checkerd.base.users import user_name
from checkerd.log import log

_MOST_UNDER_WAY = 64


class _Request(msgspec.Struct):
    op: str
    args: msgspec.Raw = msgspec.Raw(b"{}")


class ControlConnection(asyncio.Protocol):
    """Answers one client. It is an asyncio protocol, to hold back requests while the client is not reading."""

    def __init__(self, handlers: Handlers) -> None:
        self._handlers = handlers
        self._buffer = bytearray()
        self._lines: deque[bytearray] = deque()
        self._under_way: set[asyncio.Task[None]] = set()
        self._waits: set[asyncio.Task[Any]] = set()
        self._is_client_behind = False

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport

    @cached_property
    def _peer(self) -> str:
        return user_name(peer_uid(self._transport.get_extra_info("socket")))

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        if b"\n" in data:
            *lines, self._buffer = self._buffer.split(b"\n")
            self._lines += lines
            self._take_up_requests()
        if len(self._buffer) > MAX_REQUEST_BYTES:
            self._send({"error": REQUEST_TOO_LARGE, "exit_status": 2})
            self._transport.close()

    def connection_lost(self, exc: Exception | None) -> None:
        # Anything else is finished, so that a client that leaves cannot stop a reload or a cancel halfway.
        for task in self._waits:
            task.cancel()

    def pause_writing(self) -> None:
        self._is_client_behind = True

    def resume_writing(self) -> None:
        self._is_client_behind = False
        self._take_up_requests()

    def _take_up_requests(self) -> None:
        """Starts requests only as fast as the client reads, or a stalled one would fill the memory with answers."""
        if self._transport.is_closing():
            return
        while self._lines and len(self._under_way) < _MOST_UNDER_WAY and not self._is_client_behind:
            task = asyncio.create_task(self._answer(self._lines.popleft()))
            self._under_way.add(task)
            task.add_done_callback(self._note_answered)
        if self._lines:
            self._transport.pause_reading()
        else:
            self._transport.resume_reading()

    def _note_answered(self, task: asyncio.Task[None]) -> None:
        self._under_way.discard(task)
        self._waits.discard(task)
        if self._lines:
            self._take_up_requests()

    async def _answer(self, line: bytearray) -> None:
        answer: dict[str, object]
        try:
            request = msgspec.json.decode(line, type=_Request)
            if not (kind := self._handlers.operations.get(request.op)):
                raise Refused(f"the daemon does not know '{request.op}'; restart it if checkerd was upgraded")
            operation = kind(**msgspec.structs.asdict(_argument_decoder(cast(type, kind)).decode(request.args)))
            if isinstance(operation, Attributed) and not operation.who:
                operation.who = self._peer
            if operation.is_endless and (task := asyncio.current_task()):
                if self._transport.is_closing():
                    return
                self._waits.add(task)
            answer = {"result": await self._handlers.ask(operation)}
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            answer = {"error": f"bad request: {error}", "exit_status": 2}
        except Refused as error:
            answer = {"error": str(error), "exit_status": error.exit_status}
            if isinstance(error, NotFound):
                answer["missing"] = error.problem, error.fix
        except Exception as error:
            log.error("a request failed", problem=traceback.format_exc())
            answer = {"error": f"the daemon failed: {error!r}; its log has more", "exit_status": 1}
        self._send(answer)

    def _send(self, answer: dict[str, Any]) -> None:
        if not self._transport.is_closing():
            self._transport.write(msgspec.json.encode(answer) + b"\n")


@cache
def _argument_decoder(kind: type) -> msgspec.json.Decoder[Any]:
    """Returns a decoder that checks arguments against an operation's fields."""
    hints = {name: hint for name, hint in get_type_hints(kind).items() if get_origin(hint) is not ClassVar}
    fields = [(name, hint, getattr(kind, name, msgspec.NODEFAULT)) for name, hint in hints.items()]
    return msgspec.json.Decoder(msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True))
