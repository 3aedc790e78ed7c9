"""Bounds the tries under way, so that no job, notifier or server can take the room of the others."""

import asyncio
from collections.abc import AsyncIterator, Hashable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NamedTuple
from weakref import WeakValueDictionary


class _Limit(NamedTuple):
    """At most `tries` at once. With `seconds`, a try that has lasted that long no longer counts."""

    tries: int
    seconds: float | None = None


# One at a time keeps a notifier's messages in order. A slow one lets a few of other jobs pass.
_FOR_A_NOTIFIER = _Limit(4), _Limit(1, seconds=2)
_FOR_A_SERVER = _Limit(128), _Limit(16, seconds=0.25)
# Each may be a sendmail process, or hold megabytes.
_FOR_A_MAIL_SERVER = (_Limit(16),)
_FOR_ALL = (_Limit(384),)


class Turns:
    """Gives out turns in the order that they are asked for. Repeated tries get only half of each limit."""

    def __init__(self) -> None:
        self._rooms: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()

    @asynccontextmanager
    async def take(self, notifier: str, destination: Mapping[str, object], *, is_repeat: bool) -> AsyncIterator[None]:
        server = _server_of(destination)
        server_limits = _FOR_A_MAIL_SERVER if destination["kind"] == "mail" else _FOR_A_SERVER
        shared = [(server, limit) for limit in server_limits] + [("all", limit) for limit in _FOR_ALL]
        own = [(f"notifier {notifier}", limit) for limit in _FOR_A_NOTIFIER]
        async with AsyncExitStack() as held:
            places = []
            for scope, limit in _halves(own) * is_repeat + own + _halves(shared) * is_repeat + shared:
                room = self._rooms.setdefault((scope, limit), asyncio.Semaphore(limit.tries))
                await room.acquire()
                place = _Place(room)
                held.callback(place.leave)
                places.append((place, limit.seconds))
            for place, seconds in places:
                if seconds:
                    held.callback(asyncio.get_running_loop().call_later(seconds, place.leave).cancel)
            yield


class _Place:
    def __init__(self, room: asyncio.Semaphore) -> None:
        self._room: asyncio.Semaphore | None = room

    def leave(self) -> None:
        if room := self._room:
            self._room = None
            room.release()


def _halves(limits: list[tuple[str, _Limit]]) -> list[tuple[str, _Limit]]:
    return [(scope, _Limit(limit.tries // 2)) for scope, limit in limits if not limit.seconds]


def _server_of(destination: Mapping[str, object]) -> str:
    address = next(filter(None, map(destination.get, ("smtp", "url", "dsn", "server"))), "")
    host = str(address).split("://")[-1].partition("/")[0].rpartition("@")[2]
    return f"server {destination['kind']} {host}"
