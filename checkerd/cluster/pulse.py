"""This node's heartbeat, its lease, and the notices that the database sends it."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

import anyio

from checkerd.base.errors import Refused
from checkerd.cluster.roster import twin_refusal
from checkerd.metrics.health import ClusterHealth
from checkerd.runner.node_placement import Node
from checkerd.store.database import StoreError
from checkerd.store.postgres.connection import Connection
from checkerd.store.postgres.database import THIS_NODE, PostgresDatabase
from checkerd.store.postgres.migrations import CHANNEL
from checkerd.store.store import Store
from checkerd.store.task import VIP

_BEATS_BEFORE_SILENCE = 5
_RETRY_DELAY = 0.5
_ADDRESS_POLL = 0.25
_SHORTEST_PATIENCE = 5.0
_LARGEST_SKEW = 30.0
_BEAT = f"""
    WITH lease AS (
        UPDATE cluster SET lease_holder = {THIS_NODE}, lease_until = now() + ?2 * interval '1s'
        WHERE ?3 AND EXISTS (SELECT FROM nodes WHERE uuid = {THIS_NODE} AND seat = ?1)
            AND (lease_holder IS NULL OR lease_holder = {THIS_NODE} OR (?4 AND lease_until < now()))
        RETURNING 1
    )
    UPDATE nodes SET seen_at = now(), silent_at = now() + ?2 * interval '1s', faults = ?6,
        holds_vip = ?5 OR EXISTS (SELECT FROM lease)
    WHERE uuid = {THIS_NODE} AND seat = ?1
    RETURNING term, holds_vip, extract(epoch FROM now())::float,
        (SELECT count(*) FROM nodes WHERE silent_at < now() AND uuid <> {THIS_NODE}),
        (SELECT min(created) FROM tasks WHERE destination IS NOT NULL AND owner IS NULL)
"""


class Pulse:
    """A heartbeat that fails is an outage, and one that gets through ends it."""

    def __init__(self, store: Store, database: PostgresDatabase, node: Node, seat: str, silent_after: float) -> None:
        self._store = store
        self._database = database
        self._node = node
        self._seat = seat
        self._silent_after = silent_after
        self._line = Connection(database.server, database.node, f"LISTEN {CHANNEL}")
        self._in_touch_since = time.monotonic()
        self._holds_vip = False
        self.health = ClusterHealth()
        self.faults: Callable[[], list[str]] = list
        self.on_skew: Callable[[str | None], None] = lambda problem: None
        # By the first word of a notice; each is given the rest.
        self.listeners: dict[str, Callable[[str], None]] = {}

    async def run(self, catch_up: Callable[[], Awaitable[None]]) -> NoReturn:
        """`catch_up` is for whenever notices may have been missed, or a task has been given up."""
        connection = 0
        while True:
            try:
                term = await self.beat(self._line)
                if self._store.outage or connection != self._line.times_connected or term != self._database.term:
                    self._database.outage = None
                    with self._patience():
                        await catch_up()
                    connection = self._line.times_connected
                    self._note_outage(None)
                await self._listen()
            except StoreError as error:
                self._note_outage(f"{error}; nothing new starts until it is back")
                self._in_touch_since = math.inf
                await anyio.sleep(_RETRY_DELAY)

    async def beat(self, connection: Connection) -> int:
        """Gives this node's term, which goes up when one of its tasks is given up."""
        node, began = self._node, time.monotonic()
        # After an outage every lease has run out, and the holder gets time to come back for it.
        may_take_over = began - self._in_touch_since > self._silent_after * 2 / _BEATS_BEFORE_SILENCE
        has_address = bool(node.vip) and node.holds_vip
        faults = [fault.encode(errors="replace").decode().replace("\0", "") for fault in self.faults()]
        with self._patience():
            rows = await connection.run(
                _BEAT, [self._seat, self._silent_after, not node.vip, may_take_over, has_address, faults]
            )
        if not rows:
            raise await self._eviction(connection)
        term, holds_vip, clock, silent, waiting_since = rows[0]
        self._in_touch_since = min(self._in_touch_since, began)
        node.lease_until = began + self._silent_after if holds_vip else -math.inf
        self._holds_vip = holds_vip
        self.health = ClusterHealth(not self._store.outage, holds_vip, silent, waiting_since)
        is_skewed = abs(clock - time.time()) > _LARGEST_SKEW
        self.on_skew("this node's clock is over 30s from the database's; set up NTP on both" if is_skewed else None)
        if holds_vip and waiting_since:
            self.listeners["mail"](VIP)
        return int(term)

    async def _listen(self) -> None:
        """Until the next beat is due. A VIP that comes or goes brings it forward."""
        due = time.monotonic() + self._silent_after / _BEATS_BEFORE_SILENCE
        while True:
            try:
                notices = self._line.notices()
            except StoreError:
                return  # the next beat tells whether the server is away
            for notice in notices:
                kind, _, detail = notice.partition(" ")
                if listener := self.listeners.get(kind):
                    listener(detail)
            if (left := due - time.monotonic()) <= 0:
                return
            with anyio.move_on_after(min(left, _ADDRESS_POLL) if self._node.vip else left) as waiting:
                await anyio.wait_readable(self._line.fileno())
            if waiting.cancelled_caught and self._node.holds_vip != self._holds_vip:
                return

    @contextmanager
    def _patience(self) -> Iterator[None]:
        timer = asyncio.get_running_loop().call_later(max(self._silent_after, _SHORTEST_PATIENCE), self._hang_up)
        try:
            yield
        finally:
            timer.cancel()

    def _hang_up(self) -> None:
        self._line.hang_up()
        self._database.hang_up()

    def _note_outage(self, outage: str | None) -> None:
        self._database.outage = outage
        self.health = self.health._replace(is_up=not outage)
        if outage != self._store.outage:
            self._store.note_outage(outage)

    async def _eviction(self, connection: Connection) -> Refused:
        if rows := await connection.run(f"SELECT name FROM nodes WHERE uuid = {THIS_NODE}"):
            return twin_refusal(self._node, rows[0][0])
        return Refused("the cluster has forgotten this node; start checkerd again to have it join afresh")
