"""Keeps this node's place in its cluster and its lease, and passes on the database's notices."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NoReturn

import anyio

from checkerd.base.errors import Outage, Refused
from checkerd.cluster.background import problem_in
from checkerd.cluster.connection import Connection, as_text
from checkerd.cluster.database import SharedDatabase
from checkerd.cluster.enrolment import enrol
from checkerd.cluster.formats import CHANNEL
from checkerd.cluster.identity import Identity, StoredAliases
from checkerd.cluster.migrations import is_up_to_date, migrate
from checkerd.cluster.queue import VIP
from checkerd.metrics.daemon_metrics import ClusterHealth
from checkerd.runner.event_topics import Topic
from checkerd.runner.shared_resources import Resources

BEATS_BEFORE_SILENCE = 5
_FIRST_PAUSE = 0.5
_ADDRESS_POLL = 0.25
_PATIENCE = 5.0
_WORK_PATIENCE = 20.0  # for a transaction on the other connection, which may be large
_LARGEST_SKEW = 30.0
_BEAT = """
    WITH lease AS (
        UPDATE cluster SET lease_holder = %(node)s, lease_until = now() + %(silent_after)s * interval '1s'
        WHERE %(wants_lease)s AND EXISTS (SELECT FROM nodes WHERE uuid = %(node)s AND incarnation = %(incarnation)s)
            AND (lease_holder IS NULL OR lease_holder = %(node)s OR (%(may_take_over)s AND lease_until < now()))
        RETURNING 1
    )
    UPDATE nodes SET seen_at = now(), silent_at = now() + %(silent_after)s * interval '1s', faults = %(faults)s::text[],
        holds_vip = %(has_address)s OR EXISTS (SELECT FROM lease)
    WHERE uuid = %(node)s AND incarnation = %(incarnation)s
    RETURNING holds_vip, extract(epoch FROM now())::float, extract(epoch FROM pg_postmaster_start_time())::float,
        (SELECT count(*) FROM nodes WHERE silent_at < now() AND uuid <> %(node)s),
        (SELECT min(created) FROM history WHERE destination IS NOT NULL AND owner IS NULL),
        EXISTS (SELECT FROM history WHERE destination IS NOT NULL AND %(node)s IN (destination, owner))
            OR EXISTS (SELECT FROM requests WHERE (SELECT owner FROM history WHERE uuid = task) = %(node)s),
        (SELECT shared_version FROM cluster),
        ARRAY(SELECT alias FROM unnest(aliases) AS alias WHERE NOT EXISTS (
            SELECT FROM nodes AS other
            WHERE other.uuid <> %(node)s AND (lower(other.name) = alias OR alias = ANY(other.aliases))
        ))
"""
_PUBLISH_ALIASES = """
    UPDATE nodes SET aliases = %(aliases)s::text[] WHERE uuid = %(node)s AND incarnation = %(incarnation)s
"""


class Heartbeat:
    """Decides whether the database is there: a beat that fails is an outage, and one that gets through ends it.

    Each beat also learns all that a notice can tell, so notices only save waiting.
    """

    def __init__(
        self,
        resources: Resources,
        database: SharedDatabase,
        identity: Identity,
        faults: Mapping[str, str],
        report: Callable[[str, str | None], None],
    ) -> None:
        self._resources = resources
        self._node = resources.node
        self._silent_after = resources.settings.cluster.silent_after
        self._database = database
        self._identity = identity
        self._faults = faults
        self._report = report
        self._line = Connection(database.server, database.node, f"LISTEN {CHANNEL}")
        self._is_enrolled = False
        self._aliases = StoredAliases(resources)
        self._aliases.restore()
        self._published_aliases: frozenset[str] | None = None
        self._server_started_at = 0.0
        self._session = 0, 0.0  # the connection and the server's start, as they were when it began
        self._health = ClusterHealth()
        self.enrolled = Topic[str]()  # with the cluster's time zone

    @property
    def health(self) -> ClusterHealth:
        return self._health._replace(is_up=not self._database.outage)

    async def connect(self) -> None:
        """Beats once, after enrolling if need be. Raises Outage, or Refused if the cluster does not take this node."""
        try:
            while not (self._is_enrolled and await self._publish_and_beat()):
                await self._enrol()
        except Exception as error:
            self._is_enrolled = False
            self._database.note_outage(problem := problem_in(error))
            self._database.connection.hang_up()
            self._report("cluster", f"{problem}; local jobs go on, and what needs the cluster waits")
            raise (error if isinstance(error, Refused) else Outage(problem)) from None
        if time.monotonic() - self._database.connection.busy_since > _WORK_PATIENCE:
            self._database.connection.hang_up()
        session = self._line.number, self._server_started_at
        if self._database.outage or session != self._session:
            self._session = session
            self._database.begin_session()
            self._report("cluster", None)

    async def run(self) -> NoReturn:
        pause = _FIRST_PAUSE
        while True:
            if self._database.outage:
                await anyio.sleep(pause)
                # No longer than a beat, so that this node is back before the others count it as silent.
                pause = min(pause * 1.2, max(self._silent_after / BEATS_BEFORE_SILENCE, _FIRST_PAUSE))
            else:
                pause = _FIRST_PAUSE
                await self._listen()
            with suppress(Refused):  # it shows as a fault
                await self.connect()

    async def beat(self, connection: Connection) -> bool:
        """Says that this node is up and renews its lease. Returns False if it has lost its place."""
        node, began = self._node, time.monotonic()
        with self._patience():
            rows = await connection.ask(
                _BEAT,
                incarnation=self._identity.incarnation,
                silent_after=self._silent_after,
                wants_lease=not node.vip,
                # After an outage every lease has run out, and the holder gets time to come back for it.
                may_take_over=self._database.is_settled,
                has_address=bool(node.vip) and node.holds_vip,
                faults=[as_text(fault) for part, fault in self._faults.items() if part != "cluster"],
            )
        if not rows:
            return False
        holds_vip, clock, self._server_started_at, silent, waiting_since, has_mail, shared_version, aliases = rows[0]
        self._aliases.grant(aliases)
        node.lease_until = began + self._silent_after if holds_vip else -math.inf
        self._health = ClusterHealth(True, holds_vip, silent, waiting_since)
        is_skewed = abs(clock - time.time()) > _LARGEST_SKEW
        self._report(
            "clock", "this node's clock is over 30s from the database's; set up NTP on both" if is_skewed else None
        )
        if has_mail or waiting_since:
            self._database.notices.publish("mail", self._database.node if has_mail else VIP)
        self._database.notices.publish("shared", str(shared_version))
        return True

    async def _publish_and_beat(self) -> bool:
        """Commits any new aliases before the beat that grants them, so that two nodes cannot both be granted one."""
        if self._node.full_name:
            self._node.full_name.refresh()  # any other node may be asked for it
        if (aliases := self._node.aliases) != self._published_aliases:
            with self._patience():
                await self._line.ask(
                    _PUBLISH_ALIASES, aliases=sorted(map(as_text, aliases)), incarnation=self._identity.incarnation
                )
            self._published_aliases = aliases
        return await self.beat(self._line)

    async def _enrol(self) -> None:
        with self._patience():
            is_ready = await is_up_to_date(self._line)
        if not is_ready:
            await migrate(self._line)
        if self._node.full_name:
            await anyio.to_thread.run_sync(self._node.full_name.get)  # in time for the first ticks
        with self._patience(self._silent_after):
            zone, number = await enrol(self._line, self._resources, self._identity)
        self._database.connection.number = max(self._database.connection.number, number)
        self._is_enrolled, self._session, self._published_aliases = True, (0, 0.0), None
        self.enrolled.publish(zone)

    async def _listen(self) -> None:
        """Passes on notices until the next beat is due. A VIP that comes or goes brings it forward."""
        due = time.monotonic() + self._silent_after / BEATS_BEFORE_SILENCE
        while True:
            try:
                notices = self._line.notices()
            except Outage:
                return  # the next beat tells whether the server is away
            for notice in notices:
                kind, _, detail = notice.partition(" ")
                self._database.notices.publish(kind, detail)
            if (left := due - time.monotonic()) <= 0:
                return
            with anyio.move_on_after(min(left, _ADDRESS_POLL) if self._node.vip else left) as waiting:
                await anyio.wait_readable(self._line.fileno())
            if waiting.cancelled_caught and self._node.holds_vip != self._health.holds_vip:
                return

    @contextmanager
    def _patience(self, extra: float = 0) -> Iterator[None]:
        timer = asyncio.get_running_loop().call_later(_PATIENCE + extra, self._hang_up)
        try:
            yield
        finally:
            timer.cancel()

    def _hang_up(self) -> None:
        self._line.hang_up()
        self._database.connection.hang_up()
