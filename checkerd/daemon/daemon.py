"""Puts the daemon's parts together, and starts, reloads and stops them."""

import gc
import os
import signal
import time
from contextlib import suppress
from functools import partial
from typing import NoReturn

import anyio
from anyio.abc import TaskGroup

from checkerd import __version__
from checkerd.api.nodes import DaemonStatus, ForgetNode, ListNodes, NodeName, NodeRecord, Reload, ShowStatus
from checkerd.api.operation import Handlers
from checkerd.base.errors import Refused
from checkerd.base.status import Status
from checkerd.base.times import iso_time
from checkerd.config.settings import Settings
from checkerd.daemon.active_faults import ActiveFaults
from checkerd.daemon.control_socket import ControlConnection
from checkerd.daemon.fault_alerts import FaultAlerts
from checkerd.daemon.health_monitor import HealthMonitor
from checkerd.daemon.history_pruner import HistoryPruner
from checkerd.daemon.notifications import Notifications
from checkerd.daemon.report_socket import ReportSocket
from checkerd.daemon.sd_notify import SdNotifier
from checkerd.daemon.socket_listener import SocketListener
from checkerd.daemon.state_notifications import StateNotifications
from checkerd.daemon.task_observer import TaskObserver
from checkerd.folder.procedure_folder import ProcedureFolder
from checkerd.folder.trusted_files import load_trusted_settings
from checkerd.folder.watcher import Watcher
from checkerd.log import log
from checkerd.metrics.daemon_metrics import Health
from checkerd.metrics.textfiles import Textfiles
from checkerd.metrics.totals import Totals
from checkerd.runner.event_topics import EventTopics
from checkerd.runner.live_run import Run
from checkerd.runner.node_placement import Node
from checkerd.runner.resume_after_restart import resume_runs
from checkerd.runner.run_driver import drive_with
from checkerd.runner.runner import Runner
from checkerd.runner.shared_resources import Resources
from checkerd.runner.task_runtime import TaskRuntime
from checkerd.runner.waiting_runs import WaitingRuns
from checkerd.schedule.internal import InternalScheduler
from checkerd.schedule.registry import ScheduleRegistry
from checkerd.schedule.scheduler import Scheduler
from checkerd.schedule.systemd import Systemd
from checkerd.schedule.timers import Timers
from checkerd.service.health.job_health import JobHealth
from checkerd.service.health.memory import JobMemories
from checkerd.service.health.placement import Placement
from checkerd.service.health.procedure_facts import ProcedureFacts
from checkerd.service.jobs.health_operations import HealthOperations
from checkerd.service.jobs.job_statuses import JobStatuses
from checkerd.service.jobs.operations import JobOperations
from checkerd.service.jobs.own_statuses import OwnStatuses
from checkerd.service.procedures import ProcedureOperations
from checkerd.service.schedules import ScheduleOperations
from checkerd.service.tasks import TaskOperations
from checkerd.service.wrapped_jobs import WrappedJobs
from checkerd.store.database import StoreError
from checkerd.store.sqlite import SqliteDatabase
from checkerd.store.store import Store
from checkerd.store.vault import Vault
from checkerd.supervision.fork_server_client import ForkServerClient

_STOP_LIMIT = 10.0
# With the default of 700, a burst of runs would keep stopping to look for garbage.
_YOUNG_OBJECTS = 20_000


class Daemon:
    def __init__(self, settings: Settings, config_option: str | None, group: TaskGroup) -> None:
        """Makes each part from parts made before it. News that goes the other way goes through `events`."""
        places, events, faults, manager = settings.places, EventTopics(), ActiveFaults(), Systemd.find()
        handlers, vault = Handlers(), Vault(places.state_dir, settings.cluster.key)
        store = Store(SqliteDatabase(places.state_dir), vault, faults.reporter("database"))
        folder = ProcedureFolder(places.procedures_dir, settings.defaults, store, events, faults.reporter("procedures"))
        fork_server = partial(_make_fork_server, config_option, manager)
        resources = Resources("daemon", settings, places.state_dir, store, folder, events, fork_server)
        totals = Totals(store, resources.history, events.figures_changed.publish)
        notifications = Notifications(resources, group, faults)
        live: dict[str, Run] = {}
        cluster = member = None
        if settings.cluster.database:
            from checkerd.cluster.parts import ClusterParts

            cluster = ClusterParts(resources, live, group, faults.current, faults.report)
        registry, drive = (
            ScheduleRegistry(store, cluster.zone if cluster else None),
            drive_with(partial(TaskRuntime, handlers)),
        )
        runner = Runner(resources, live, group, drive, registry.values_of, cluster.runs if cluster else None)
        scheduler = Scheduler(runner, registry, folder.in_force, cluster.ticks if cluster else None)
        wrapped, waiting, memories = WrappedJobs(resources), WaitingRuns(resources, live), JobMemories(store)
        placement = Placement(resources, lambda: bool(cluster and cluster.database.outage))
        untaken = cluster.untaken.by_procedure if cluster else {}
        facts = ProcedureFacts(runner, folder, totals, scheduler, waiting, placement, memories, untaken)
        health = JobHealth(resources, folder, totals, scheduler, wrapped, waiting, placement, memories, facts)
        states = StateNotifications(resources, folder, wrapped, health, notifications)
        TaskObserver(resources, totals, notifications, health, states, scheduler)
        has_timers = settings.scheduler == "systemd" or (settings.scheduler == "auto" and manager.service)
        timers = Timers(scheduler, manager, places, faults.reporter) if has_timers else None
        timer_name = timers.name_of if timers else lambda _: None
        procedures = ProcedureOperations(folder, totals, scheduler, health, timer_name)
        own_statuses = OwnStatuses(resources, folder, wrapped, health)
        statuses = JobStatuses(resources, health, own_statuses, cluster.peers if cluster else None)
        textfiles = Textfiles(places.textfile_dir, health.figures, self._health, faults.reporter("metrics"))
        events.figures_changed.subscribe(textfiles.touch)
        search = cluster.history if cluster else resources.history
        handlers.add(self, procedures, TaskOperations(runner, search, cluster.tasks if cluster else None))
        handlers.add(ScheduleOperations(scheduler, folder, procedures, store))
        handlers.add(JobOperations(runner, folder, procedures, health, statuses, search))
        handlers.add(HealthOperations(resources, folder, health, statuses, search))
        if cluster:
            from checkerd.cluster.member import Member
            from checkerd.daemon.cluster_last_runs import ClusterLastRuns

            member = Member(cluster, runner, scheduler, own_statuses, group)
            ClusterLastRuns(cluster.shared, resources, totals, health, notifications)
            handlers.add(cluster.roster)
        reports = ReportSocket(runner, notifications, states, wrapped, health).protocol
        control = partial(ControlConnection, handlers)

        self._config_option, self._group, self._started_at = config_option, group, time.time()
        self._resources, self._faults, self._folder, self._notifications = resources, faults, folder, notifications
        self._runner, self._scheduler, self._timers, self._textfiles = runner, scheduler, timers, textfiles
        self._member, self._waiting, self._fault_alerts = member, waiting, FaultAlerts(resources, faults, notifications)
        self._monitor = HealthMonitor(resources, folder, wrapped, waiting, health, states, faults)
        self._notifier, self._reload_lock, self._watcher = SdNotifier(), anyio.Lock(), Watcher(folder)
        self._internal_scheduler = InternalScheduler(scheduler, timers.stopped_among if timers else None)
        self._pruner = HistoryPruner(runner, folder, totals, health, faults.reporter("pruning"))
        self._listeners = (
            SocketListener(f"{places.runtime_dir}/report.sock", 0o666, None, reports, faults.reporter("report.sock")),
            SocketListener(places.control_socket, 0o660, resources.operators, control, faults.reporter("control.sock")),
        )

    async def run(self) -> NoReturn:
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
            await self._start()
            async for number in signals:
                if number != signal.SIGHUP:
                    break
                self._group.start_soon(self._reload_on_signal)
            await self._stop()

    async def status(self, operation: ShowStatus) -> DaemonStatus:
        entries, places = self._folder.entries, self._resources.settings.places
        running = sum(run.task.status == Status.RUNNING for run in self._runner.live.values())
        return {
            "version": __version__,
            "pid": os.getpid(),
            "node": self._resources.node.name,
            "node_uuid": self._resources.node.uuid,
            "cluster": self._member.status() if self._member else None,
            "started_at": iso_time(self._started_at),
            "scheduler": "systemd" if self._timers else "internal",
            "config": self._resources.settings.path,
            "procedures_dir": places.procedures_dir,
            "procedures": len(entries),
            "broken": sorted(self._folder.broken),
            "schedules": len(self._scheduler.registry.by_id),
            "running": running,
            "pending": len(self._runner.live) - running,
            "commands": self._resources.processes.pool.running,
            "notifications_pending": self._notifications.outbox.pending,
            "faults": list(self._faults.current.values()),
            "fault_parts": [part.split()[0] for part in self._faults.current],
        }

    async def reload(self, operation: Reload) -> DaemonStatus:
        """Reads the config and the procedures again. A bad config raises Refused, and the old one stays in force."""
        async with self._reload_lock:
            self._notifier.reloading()
            try:
                with anyio.CancelScope(shield=True):
                    await self._reload()
            finally:
                self._notifier.ready()
        if fault := self._faults.current.get("config"):
            raise Refused(fault)
        return await self.status(ShowStatus())

    async def list_nodes(self, operation: ListNodes) -> list[NodeRecord]:
        """Returns the lone node. A cluster has a handler of its own for this, and for `forget_node`."""
        status, node = await self.status(ShowStatus()), self._resources.node
        own = NodeRecord(
            name=node.name,
            uuid=node.uuid,
            state="up",
            aliases=sorted(node.aliases),
            is_this_node=True,
            holds_vip=node.holds_vip,
            version=__version__,
            running=status["running"],
            pending=status["pending"],
            faults=status["faults"],
            last_seen_at=iso_time(time.time()),
        )
        return [own]

    async def forget_node(self, operation: ForgetNode) -> NodeName:
        raise Refused("this node is in no cluster, so it knows of no other")

    async def _start(self) -> None:
        if self._member:
            await self._member.connect()
        self._folder.open()
        await self._watcher.scan()
        for name in self._scheduler.registry.procedures:
            if not self._folder.has(name):
                self._scheduler.follow_file(name)
        if self._member:
            await self._member.catch_up()
        await resume_runs(self._runner)
        self._waiting.excuse_downtime()
        if self._member:
            self._member.start()
        self._scheduler.run_boot_schedules()
        await self._monitor.catch_up()
        with suppress(StoreError):  # it shows as a fault
            await self._resources.store.commit(patient=False)
        for listener in self._listeners:
            listener.open()
            self._group.start_soon(listener.keep_open)
        for subscriber in (self._log_file_change, self._pruner.consider):  # not for the files found at the start
            self._resources.events.file_changed.subscribe(subscriber)
        gc.freeze()
        gc.set_threshold(_YOUNG_OBJECTS)
        gc.enable()
        self._notifier.ready()
        log.info(
            "ready", version=__version__, procedures=len(self._folder.entries), resumed=len(self._runner.live) or None
        )
        # Only after READY: asking systemd for units while it waits for this one can deadlock.
        self._resources.processes.pool.warm_up()
        self._fault_alerts.start()
        loops = self._textfiles.keep_current, self._watcher.run, self._internal_scheduler.run, self._monitor.run
        for loop in (*loops, self._scheduler.watch_clock, self._pruner.run, self._report_to_systemd):
            self._group.start_soon(loop)
        if self._timers:
            self._group.start_soon(self._timers.run)

    async def _stop(self) -> NoReturn:
        """Exits, leaving the runs as a crash would, so that there is only one way to resume."""
        self._notifier.stopping()
        for listener in self._listeners:
            listener.close()
        with anyio.move_on_after(_STOP_LIMIT):
            if self._timers:
                await self._timers.save_stopped()
            await self._notifications.outbox.close()
            self._waiting.note_alive()
            await self._resources.store.commit()
            await self._textfiles.write()
            if self._member:
                await self._member.stop()
        log.info("stopped", left_to_resume=len(self._runner.live) or None)
        os._exit(0)

    async def _reload(self) -> None:
        try:
            self._use(load_trusted_settings(self._config_option))
        except Refused as error:
            self._faults.report("config", f"{error}\nthe previous config stays in force")
        else:
            self._faults.report("config", None)
            self._notifications.forget_faults()
        self._folder.use_defaults(self._resources.settings.defaults)
        await self._watcher.catch_up()
        if self._timers:
            await self._timers.sync()
        log.info("reloaded", procedures=len(self._folder.entries))

    def _use(self, settings: Settings) -> None:
        old = self._resources.settings
        fixed = {
            key: (getattr(old.places, key), getattr(settings.places, key))
            for key in ("procedures_dir", "state_dir", "runtime_dir", "textfile_dir")
        }
        fixed["scheduler"] = old.scheduler, settings.scheduler
        if old.cluster.database or settings.cluster.database or old.cluster.key != settings.cluster.key:
            fixed |= {"cluster": (old.cluster, settings.cluster), "node": (old.node, settings.node)}
        for key, (before, after) in fixed.items():
            if before != after:
                raise Refused(f"{settings.path}: '{key.replace('_', '-')}' changes only on a restart; restart checkerd")
        self._resources.settings = settings
        if not self._member:
            self._resources.node = Node(settings)

    def _health(self) -> Health:
        cluster = self._member.parts.heartbeat.health if self._member else None
        return Health(len(self._faults.current), self._notifications.outbox.pending, cluster)

    async def _reload_on_signal(self) -> None:
        with suppress(Refused):  # it is logged as a fault
            await self.reload(Reload())

    async def _report_to_systemd(self) -> NoReturn:
        interval = min(self._notifier.watchdog_interval or 1, 1)
        while True:
            if self._notifier.watchdog_interval:
                self._notifier.alive()
            procedures, broken, tasks = map(len, (self._folder.entries, self._folder.broken, self._runner.live))
            summary = f"{procedures} procedures, {broken} broken, {tasks} tasks under way"
            self._notifier.status("; ".join([summary, *self._faults.current.values()]))
            await anyio.sleep(interval)

    def _log_file_change(self, name: str) -> None:
        if not (entry := self._folder.entries.get(name)):
            log.info("procedure removed", procedure=name)
        elif entry.procedure and not entry.error:
            log.info("procedure loaded", procedure=name)


def _make_fork_server(config_option: str | None, manager: Systemd, receipts: str) -> ForkServerClient:
    problem = "systemd-run failed, so commands stay in the service and get no SIGTERM at shutdown"
    return ForkServerClient(
        receipts,
        outlives_owner=True,
        config=config_option,
        launcher=manager.scope_launcher,
        on_launcher_failure=lambda: log.warning(problem),
    )
