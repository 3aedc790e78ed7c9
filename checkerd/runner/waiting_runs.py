"""Watches which runs are held up by a lock, a slot or an approval, since that time does not count toward `stuck`."""

from collections.abc import Mapping

from checkerd.base.status import Status
from checkerd.runner.live_run import Run
from checkerd.runner.shared_resources import Resources

_ALIVE_FACT = "alive"
_ALIVE_INTERVAL = 15.0


class WaitingRuns:
    """Looks at the live runs when asked, which costs them nothing, and publishes the jobs whose waits have changed."""

    def __init__(self, resources: Resources, live: Mapping[str, Run]) -> None:
        self._resources = resources
        self._live = live
        self._alive_at = 0.0
        self._waiting: dict[str, str] = {}  # the procedure of each task that waits
        self._queued: dict[str, list[Run]] = {}

    def queued(self, name: str) -> list[Run]:
        """Returns the procedure's runs that wait for their lock, to start or to go on after a restart."""
        return [run for run in self._queued.get(name, ()) if run.task.status == Status.PENDING or run.is_queued]

    def look(self) -> None:
        waiting: dict[str, str] = {}
        known: dict[Run, bool] = {}
        self._queued = {}
        for task_id, run in self._live.items():
            task = run.task
            if task.status == Status.RUNNING:
                run.note_waiting(self._is_held_up(run, known))
                if task.steady_waiting_since:
                    waiting[task_id] = task.name
                if run.is_queued:
                    self._queued.setdefault(task.name, []).append(run)
            elif task.status == Status.PENDING and task.steady_queued:
                self._queued.setdefault(task.name, []).append(run)
                waiting[task_id] = task.name
        changed, self._waiting = {name for _, name in waiting.items() ^ self._waiting.items()}, waiting
        for name in changed:
            self._resources.events.figures_changed.publish(name)
        if known and self._resources.clock.now() - self._alive_at > _ALIVE_INTERVAL:
            self.note_alive()

    def note_alive(self) -> None:
        """Stores that the runs have been looked after until now."""
        self._alive_at = self._resources.clock.now()
        self._resources.store.put("facts", _ALIVE_FACT, repr(self._alive_at).encode())

    def excuse_downtime(self) -> None:
        """Counts the time with no daemon as waiting, for each resumed run that has had no command going meanwhile."""
        now, processes = self._resources.clock.now(), self._resources.processes
        alive_at = float(self._resources.store.read_one("facts", _ALIVE_FACT) or now)
        for run in self._live.values():
            task = run.task
            if not task.steady_started or task.steady_waiting_since:
                continue
            if run.state.position.stage == "approve":  # since when is not known
                task.steady_waiting_since = task.steady_started + task.waited
            elif not any(map(processes.is_running, run.state.tickets)):
                task.waited += max(now - max(alive_at, task.steady_started), 0)
            run.checkpoints.task_changed()
        if self._live:
            self.note_alive()

    def _is_held_up(self, run: Run, known: dict[Run, bool]) -> bool:
        if run not in known:
            known[run] = False  # for a circle of waits, which is about to be broken
            known[run] = self._waits(run) or self._awaits_only_held_up(run, known)
        return known[run]

    def _waits(self, run: Run) -> bool:
        if run.approval or run.is_queued or run.task.status == Status.PENDING:
            return True
        processes = self._resources.processes
        return processes.pool.is_full and processes.all_wait_for_slots(run.state.tickets)

    def _awaits_only_held_up(self, run: Run, known: dict[Run, bool]) -> bool:
        others = [other for task_id in run.awaited if (other := self._live.get(task_id))]
        return bool(others) and all(self._is_held_up(other, known) for other in others)
