"""Gives the cluster's parts one connection to share, and tells them whether the database is there."""

import math
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

from checkerd.base.errors import Outage
from checkerd.base.status import UNFINISHED
from checkerd.cluster.connection import Connection, Server
from checkerd.runner.event_topics import Topic
from checkerd.store.database import status_list

T = TypeVar("T")
IS_UNFINISHED = f"status IN {status_list(UNFINISHED)}"
AWAITED = "the cluster's database, which is away"
_RETRY_DELAY = 0.5


class SharedDatabase:
    """Refuses every statement from the start until the heartbeat has got through, and again whenever that fails."""

    def __init__(self, url: str, node: str, settling_time: float) -> None:
        self.server = Server(url)
        self.node = node
        self.outage: str | None = f"{self.server.name} has not answered yet"
        self.session = 0  # it goes up whenever the database may lack something that it was sent, or notices were lost
        self.session_began = Topic[()]()
        self.notices = Topic[str, str]()  # the kind, and a task or a node
        self.connection = Connection(self.server, node, outage=lambda: self.outage, is_fenced=True)
        self.ask, self.transact = self.connection.ask, self.connection.transact
        self._settling_time = settling_time
        self._up_since = math.inf
        self._is_back = anyio.Event()

    @property
    def is_settled(self) -> bool:
        """Returns whether the database has been there for long enough that the other nodes have caught up with it."""
        return time.monotonic() - self._up_since > self._settling_time

    def begin_session(self) -> None:
        self.outage, self._up_since = None, time.monotonic()
        self.session += 1
        self._is_back.set()
        self._is_back = anyio.Event()
        self.session_began.publish()

    def note_outage(self, outage: str) -> None:
        self.outage, self._up_since = outage, math.inf

    async def await_another_try(self) -> None:
        await (self._is_back.wait() if self.outage else anyio.sleep(_RETRY_DELAY))

    async def retry(self, work: Callable[[], Awaitable[T]], show: Callable[[str | None], None] | None = None) -> T:
        """Returns the result of work that is safe to repeat. `show` is told what it waits for, and None afterwards."""
        has_waited = False
        while True:
            try:
                result = await work()
            except Outage as error:
                if show:
                    show(AWAITED if self.outage else f"the cluster, since {error}")
                has_waited = True
                await self.await_another_try()
            else:
                if show and has_waited:
                    show(None)
                return result
