"""Bounds the tries under way, so that no job, notifier or server can take the room of the others."""

import asyncio  # a slot is given back from a timer's callback, which anyio does not have
from collections.abc import AsyncIterator, Hashable, Mapping
from contextlib import ExitStack, asynccontextmanager
from typing import NamedTuple
from weakref import WeakValueDictionary


class _Limit(NamedTuple):
    """Allows at most `tries` at once. With `seconds`, a try that has lasted that long no longer counts."""

    tries: int
    seconds: float | None = None


# One at a time keeps a notifier's messages in order. A slow one lets a few of other jobs pass.
_FOR_A_NOTIFIER = _Limit(4), _Limit(1, seconds=2)
_FOR_A_SERVER = _Limit(128), _Limit(16, seconds=0.25)
# Each may be a sendmail process, or hold megabytes.
_FOR_A_MAIL_SERVER = (_Limit(16),)
_FOR_ALL = (_Limit(384),)


class Throttle:
    """Gives out slots in the order that they are asked for. Repeated tries get only half of each limit."""

    def __init__(self) -> None:
        self._semaphores: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()

    @asynccontextmanager
    async def slot(self, notifier: str, destination: Mapping[str, object], *, is_repeat: bool) -> AsyncIterator[None]:
        server = _server_of(destination)
        server_limits = _FOR_A_MAIL_SERVER if destination["kind"] == "mail" else _FOR_A_SERVER
        shared = [(server, limit) for limit in server_limits] + [("all", limit) for limit in _FOR_ALL]
        own = [(f"notifier {notifier}", limit) for limit in _FOR_A_NOTIFIER]
        with ExitStack() as held:
            slots = []
            for scope, limit in _halves(own) * is_repeat + own + _halves(shared) * is_repeat + shared:
                semaphore = self._semaphores.setdefault((scope, limit), asyncio.Semaphore(limit.tries))
                await semaphore.acquire()
                slot = held.enter_context(ExitStack())  # it releases once, however often it is closed
                slot.callback(semaphore.release)
                slots.append((slot, limit.seconds))
            for slot, seconds in slots:
                if seconds:
                    held.callback(asyncio.get_running_loop().call_later(seconds, slot.close).cancel)
            yield


def _halves(limits: list[tuple[str, _Limit]]) -> list[tuple[str, _Limit]]:
    return [(scope, _Limit(limit.tries // 2)) for scope, limit in limits if not limit.seconds]


def _server_of(destination: Mapping[str, object]) -> str:
    address = next(filter(None, map(destination.get, ("smtp", "url", "dsn", "server"))), "")
    host = str(address).split("://")[-1].partition("/")[0].rpartition("@")[2]
    return f"server {destination['kind']} {host}"
