"""Takes one run through its start delay, its lock and its steps, and stores how it ended."""

import time
from collections.abc import Callable

import anyio

from checkerd.base.run_folder import make_run_folder, run_folder_path
from checkerd.base.status import Status
from checkerd.base.stop import Stop, cancelled
from checkerd.base.times import iso_time
from checkerd.engine.lifecycle import Ending, ending_for_fault
from checkerd.engine.runtime import Runtime
from checkerd.runner.deadlock_detection import break_deadlocks
from checkerd.runner.live_run import Run, lock_name
from checkerd.runner.runner import Drive, Runner


def drive_with(make_runtime: Callable[[Runner, Run], Runtime]) -> Drive:
    """Returns what a runner needs to take its runs to their end, each with a runtime from `make_runtime`."""
    return lambda runner, run: _Driver(runner, run, make_runtime(runner, run)).drive()


class _Driver:
    __slots__ = ("_resources", "_run", "_runner", "_runtime")

    def __init__(self, runner: Runner, run: Run, runtime: Runtime) -> None:
        self._runner = runner
        self._resources = runner.resources
        self._run = run
        self._runtime = runtime

    async def drive(self) -> None:
        task, ending = self._run.task, None
        if task.status == Status.RUNNING:
            self._resources.events.task_resumed.publish(task)
        elif not task.cancelled:
            try:
                with anyio.CancelScope() as self._run.admission:
                    ending = await self._admit()
            except Exception as fault:
                ending = ending_for_fault(fault, self._runtime)
            self._run.admission = None
            if ending and ending[0] == Status.SKIPPED and await self._runner.pass_on(self._run):
                return
        if not ending and task.steady_started:
            ending = await self._run.lifecycle.run(self._runtime, task.steady_started)
        await self._end(*ending or (Stop.from_error(task.cancelled or "").status, task.cancelled))

    async def _admit(self) -> Ending | None:
        """Starts the run once its delay is over and it has its lock. Returns its ending if it may not start."""
        task, resources = self._run.task, self._resources
        if (delay := task.steady_due - resources.clock.now()) > 0:
            self._run.show_waiting(f"the start delay, until {iso_time(resources.clock.as_wall(task.steady_due))}")
            await anyio.sleep(delay)
            self._run.show_waiting(None)
        await anyio.lowlevel.checkpoint_if_cancelled()
        objection = await self._runner.objection_to(task)
        if not objection and task.lock:
            objection = await self._take_lock(task.lock)
        if objection:
            return Status.SKIPPED, f"Skipped: {objection}"
        self._start()
        resources.events.task_started.publish(task, self._run.procedure.config)
        return None

    async def _take_lock(self, lock: str) -> str | None:
        """Waits for the lock, or returns the reason to skip the run."""
        is_contested = not self._run.turn and not self._resources.locks.take(lock, self._run.task.uuid)
        if is_contested and (objection := self._contend(lock)):
            return objection
        if self._run.turn:
            await self._run.turn
        return await self._runner.take_cluster_lock(self._run) or await self._runner.objection_to(self._run.task)

    def _contend(self, lock: str) -> str | None:
        if self._run.overlap == "skip":
            now = self._resources.confirmed_clock.now()
            self._run.task.overdue_holder = self._resources.locks.overdue_holder(lock, now)
            return f"the lock '{lock_name(lock)}' is held by {self._run.describe_lock_holder()}"
        if self._run.overlap == "replace":
            for other in self._resources.locks.contenders(lock):
                self._runner.live[other].cancel(cancelled(f"replaced by task {self._run.task.uuid}"))
        self._run.task.steady_queued = self._resources.clock.now()
        self._run.checkpoints.task_changed()
        self._run.queue_for_lock()
        break_deadlocks(self._run, self._runner.live)
        return None

    def _start(self) -> None:
        task, resources = self._run.task, self._resources
        task.status, task.started, task.steady_started = Status.RUNNING, time.time(), resources.clock.now()
        task.log_dir = run_folder_path(f"{resources.settings.places.log_dir}/{task.name}", task.uuid, task.started)
        self._run.checkpoints.task_changed()
        try:
            make_run_folder(task.log_dir, resources.operators)
        except OSError as error:
            # A full log disk must not stop the job that would clean it.
            resources.events.trouble.publish(task, f"cannot make the run's log folder: {error}")
        details = {
            "procedure": task.name,
            "runner": resources.runner_name,
            "trigger": task.trigger,
            "steps": task.steps_total,
        }
        self._run.checkpoints.report("start", details)

    async def _end(self, status: Status, error: str | None) -> None:
        task, resources = self._run.task, self._resources
        self._run.current_task()
        survivors = resources.processes.survivors_of(task.log_dir)
        if error:
            error = "; ".join([error, *(text for text in survivors if text not in error)])
        elif survivors:
            self._runtime.trouble("; ".join(survivors))
        task.status = status
        task.error = error and self._run.state.secrets.mask(error).encode(errors="replace").decode()
        task.finished = task.updated = time.time()
        if task.steady_started:
            task.duration = round(
                max(resources.clock.now() - task.steady_started - (self._run.collection_lag or 0), 0), 6
            )
        self._run.checkpoints.report("end", {"status": status, "error": task.error, "seconds": task.duration})
        self._run.checkpoints.close(keep_checkpoint=status != Status.SUCCESS and task.started is not None)
        resources.events.task_ended.publish(task, self._run.procedure.config, self._run.state.gauges)
        if task.lock:
            resources.locks.leave(task.lock, task.uuid, has_survivors=bool(survivors))
        await resources.store.commit()
        del self._runner.live[task.uuid]
        self._run.ended.set()
