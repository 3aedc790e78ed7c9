"""This node as a member of its cluster: puts the cluster's parts together."""

from collections.abc import Callable, Mapping
from contextlib import suppress

import anyio
from anyio.abc import TaskGroup

from checkerd.api.nodes import ClusterStatus
from checkerd.base.errors import Refused
from checkerd.cluster.deadlock import break_deadlocks
from checkerd.cluster.entrance import Entrance
from checkerd.cluster.inbox import Inbox
from checkerd.cluster.operations import ClusterOperations
from checkerd.cluster.publisher import Publisher
from checkerd.cluster.pulse import Pulse
from checkerd.cluster.roster import Roster
from checkerd.cluster.runner import ClusterRunner
from checkerd.cluster.scheduler import ClusterScheduler
from checkerd.cluster.shared import Shared
from checkerd.language.model import Procedure
from checkerd.runner.resume_after_restart import resume_runs
from checkerd.runner.runner import Drive
from checkerd.runner.shared_resources import Resources
from checkerd.schedule.registry import ScheduleRegistry
from checkerd.store.database import StoreError

_RETRY_DELAY = 0.5


class Member:
    """`reporter` gives, for a part's name, what to tell of that part's fault."""

    def __init__(
        self,
        entrance: Entrance,
        resources: Resources,
        group: TaskGroup,
        drive: Drive,
        registry: ScheduleRegistry,
        in_force: Callable[[str], Procedure | None],
        faults: Mapping[str, str],
        reporter: Callable[[str], Callable[[str | None], None]],
    ) -> None:
        database, store = entrance.database, resources.store
        self._database = database
        self._seat = entrance.seat
        self._lobby = entrance.lobby
        self._resources = resources
        self._group = group
        self._reporter = reporter
        self._has_resumed = False
        self._roster = Roster(database, resources.node)
        self.pulse = Pulse(store, database, resources.node, entrance.seat, resources.settings.cluster.silent_after)
        self.shared = Shared(store, database)
        self.runner = ClusterRunner(resources, group, drive, registry.values_of, database, self.pulse)
        self.scheduler = ClusterScheduler(self.runner, registry, in_force, self._roster, self.shared, group)
        self.operations = ClusterOperations(self.runner, self._roster)
        self._inbox = Inbox(self.runner, self.operations)
        self._publisher = Publisher(self.runner)
        resources.events.run_stored.subscribe(self._publisher.note_change)
        self.pulse.faults = lambda: [fault for part, fault in faults.items() if part != "database"]
        database.recover = self._recover
        self.pulse.on_skew, self.scheduler.on_fault = reporter("clock"), reporter("ticks")
        self.pulse.listeners |= {
            "mail": self._inbox.ring,
            "ended": self.runner.endings.announce,
            "shared": self.shared.note_change,
        }

    async def start(self) -> None:
        """Resumes this node's runs. What was asked of them meanwhile reaches them before they act."""
        retry_on_outage = self._resources.store.retry_on_outage
        with self._lobby():
            await retry_on_outage(self.pulse.beat, self._database.near)
            self._group.start_soon(self.pulse.run, self._catch_up)
            await retry_on_outage(self.shared.forget_old_removals, self.scheduler.clock.now())
            await retry_on_outage(self.shared.read_all)
            for name in self.scheduler.registry.procedures:
                self.scheduler.share_own(name)
            tasks = await retry_on_outage(self._resources.history.unfinished)
            requests = await retry_on_outage(self.runner.queue.requests)
            self.runner.to_give_back += [task for task in tasks if task.posting]
            await resume_runs(self.runner, [task for task in tasks if not task.posting])
        self._has_resumed = True
        self._inbox.obey(requests)
        for task in tasks:
            self._publisher.note_resumed(task)
        self._group.start_soon(self._inbox.run, self._reporter("queue"))
        self._group.start_soon(self.shared.follow)
        self._group.start_soon(break_deadlocks, self.runner)

    def status(self) -> ClusterStatus:
        health = self.pulse.health
        return {
            "database": self._database.server.name,
            "database_up": health.is_up,
            "holds_vip": self._resources.node.holds_vip,
            "silent_nodes": health.silent_nodes,
        }

    async def leave(self) -> None:
        with suppress(StoreError):
            await self._roster.leave(self._seat)

    async def _catch_up(self) -> None:
        await self._reconcile()
        await self.shared.read_all()
        self._inbox.ring(self._database.node)
        self.runner.endings.announce_all()

    async def _recover(self) -> None:
        """Before a write is tried again, since it would let the runs go on."""
        while True:
            await anyio.sleep(_RETRY_DELAY)
            if not self._database.outage:
                with suppress(Refused):
                    return await self._reconcile()

    async def _reconcile(self) -> None:
        term = await self.pulse.beat(self._database.near)
        if not self._has_resumed:
            return  # a task that was given up may be among those still to be resumed, so the old term stays
        await self._inbox.drop_lost_runs()
        self._inbox.obey(await self.runner.queue.requests())
        self._database.term = term
