"""Starts and stops this node's work for its cluster. The node is ready whether or not the database answers."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import NoReturn

import anyio
from anyio.abc import TaskGroup

from checkerd.api.nodes import ClusterStatus
from checkerd.base.confirmed_clock import days_before
from checkerd.base.errors import Outage, Refused
from checkerd.cluster.background import Worker
from checkerd.cluster.connection import Unfit
from checkerd.cluster.deadlock import break_deadlocks
from checkerd.cluster.enrolment import Twin
from checkerd.cluster.inbox import Inbox, Requests
from checkerd.cluster.locks import holds_cluster_lock
from checkerd.cluster.parts import ClusterParts
from checkerd.cluster.shared_schedules import SharedSchedules
from checkerd.cluster.status_publisher import StatusPublisher
from checkerd.runner.runner import Runner
from checkerd.schedule.scheduler import Scheduler
from checkerd.service.jobs.own_statuses import OwnStatuses
from checkerd.store.database import StoreError

_PATIENCE = 3.0  # at the start and the stop
_PRUNING_INTERVAL = 3600.0


class Member:
    def __init__(
        self,
        parts: ClusterParts,
        runner: Runner,
        scheduler: Scheduler,
        statuses: OwnStatuses,
        group: TaskGroup,
    ) -> None:
        self.parts = parts
        self._database = parts.database
        self._runner = runner
        self._resources = runner.resources
        self._group = group
        self._inbox = Inbox(runner, parts.database, parts.copier, parts.endings)
        self._statuses = StatusPublisher(statuses, parts.database)
        self._lock_keeper = Worker(parts.database, self._keep_locks)
        self._requests: Requests = []
        parts.heartbeat.enrolled.subscribe(SharedSchedules(scheduler, parts.shared, runner.resources.store).use_zone)

    async def connect(self) -> None:
        """Tries once to take this node's place. Raises Refused only for a twin, or a node that has never been in."""
        with suppress(StoreError):  # it shows as a fault
            await self._resources.store.commit(patient=False)
        try:
            await self.parts.heartbeat.connect()
        except Refused as error:
            is_passing = isinstance(error, Outage) and not isinstance(error, Unfit)
            if isinstance(error, Twin) or not (self.parts.zone or is_passing):
                raise
        self._group.start_soon(self.parts.heartbeat.run)

    async def catch_up(self) -> None:
        """Learns of the pauses and cancels that were made while this node was down, if the database answers soon."""
        with suppress(Exception), anyio.move_on_after(_PATIENCE):  # the workers meet it again, and report it
            await self.parts.shared.exchange()
            self._requests = await self._inbox.requests()

    def start(self) -> None:
        """Starts the work in the background. Call it before the runs that were resumed get their first turn."""
        parts = self.parts
        self._inbox.obey(self._requests)
        parts.sender.resume()
        workers = {
            "history": parts.copier.worker,
            "older history": parts.copier.comparer,
            "queue": self._inbox.worker,
            "endings": parts.endings.worker,
            "locks": self._lock_keeper,
            "pauses and schedules": parts.shared.worker,
            "statuses": self._statuses.worker,
        }
        for kind, worker in workers.items():
            self._group.start_soon(worker.run, parts.background, kind)
        loops: dict[str, Callable[[], Awaitable[object]]] = {
            "endings": parts.endings.poll,
            "statuses": self._statuses.keep_time,
            "watch on the queue": parts.untaken.poll,
            "pruning": self._prune,
            "search for deadlocks": partial(break_deadlocks, self._runner.live, self._database, parts.endings),
        }
        for kind, loop in loops.items():
            parts.background.start(kind, loop)

    def status(self) -> ClusterStatus:
        health = self.parts.heartbeat.health
        return {
            "database": self._database.server.name,
            "database_up": health.is_up,
            "holds_vip": self._resources.node.holds_vip,
            "silent_nodes": health.silent_nodes,
        }

    async def stop(self) -> None:
        """Says that this node has stopped. Its lease is kept until it runs out, so that a restart does not move it."""
        sql = "UPDATE nodes SET is_stopped = true WHERE uuid = %(node)s AND incarnation = %(incarnation)s"
        with suppress(Exception), anyio.move_on_after(_PATIENCE):
            await self.parts.shared.exchange()
            await self._statuses.publish()
            await self.parts.copier.flush((sql, {"incarnation": self.parts.identity.incarnation}))

    async def _keep_locks(self) -> None:
        for run in list(self._runner.live.values()):
            if holds_cluster_lock(run):
                await self.parts.locks.keep(run)

    async def _prune(self) -> NoReturn:
        """Removes what no node prunes as its own: the tasks that belong to nobody, by the default `keep`."""
        while True:
            with suppress(Refused):
                now, days = self._resources.confirmed_clock.now(), self._resources.settings.defaults.config.keeping.days
                sql = "DELETE FROM history WHERE owner = '' AND ended < %(oldest)s"
                await self._database.ask(sql, oldest=days_before(now, days))
                await self.parts.shared.forget_old_removals(now)
            await anyio.sleep(_PRUNING_INTERVAL)
