"""Takes one run through its start delay, its lock and its steps, and stores how it ended."""

import time
from collections.abc import Callable

import anyio

from checkerd.base.run_folder import make_run_folder, run_folder_path
from checkerd.base.status import FAILED, Status
from checkerd.base.stop import Stop, cancelled
from checkerd.base.times import iso_time
from checkerd.engine.lifecycle import Ending, ending_for_fault
from checkerd.engine.runtime import Runtime
from checkerd.runner.deadlock_detection import break_deadlocks
from checkerd.runner.live_run import Run, lock_name
from checkerd.runner.lock_and_instance_names import identity_of
from checkerd.runner.runner import Drive, Runner
from checkerd.store.task import RunResult


def drive_with(make_runtime: Callable[[Runner, Run], Runtime]) -> Drive:
    """Returns what a runner needs to take its runs to their end, each with a runtime from `make_runtime`."""
    return lambda runner, run: _drive(runner, run, make_runtime(runner, run))


async def _drive(runner: Runner, run: Run, runtime: Runtime) -> None:
    task, ending = run.task, None
    if task.status == Status.RUNNING:
        run.resources.events.task_resumed.publish(task)
    elif not task.cancelled:
        try:
            with anyio.CancelScope() as run.admission:
                ending = await _admit(runner, run)
        except Exception as fault:
            ending = ending_for_fault(fault, runtime)
        run.admission = None
        if ending and ending[0] == Status.SKIPPED and runner.cluster and runner.cluster.pass_on(run):
            _hand_over(runner, run)
            return
    if not ending and task.steady_started:
        ending = await run.lifecycle.run(runtime, task.steady_started)
    await _end(runner, run, runtime, *ending or (Stop.from_error(task.cancelled or "").status, task.cancelled))


async def _admit(runner: Runner, run: Run) -> Ending | None:
    """Starts the run once its delay is over and it has its lock. Returns its ending if it may not start."""
    task, resources = run.task, run.resources
    if (delay := task.steady_due - resources.clock.now()) > 0:
        run.show_waiting(f"the start delay, until {iso_time(resources.clock.as_wall(task.steady_due))}")
        await anyio.sleep(delay)
        run.show_waiting(None)
    await anyio.lowlevel.checkpoint_if_cancelled()
    objection = await _objection(runner, run)
    if not objection and task.lock:
        objection = await _take_lock(runner, run, task.lock)
    if objection:
        return Status.SKIPPED, f"Skipped: {objection}"
    _start(run)
    resources.events.task_started.publish(task, run.procedure.config)
    return None


async def _take_lock(runner: Runner, run: Run, lock: str) -> str | None:
    """Waits for the lock, or returns the reason to skip the run."""
    task, locks = run.task, run.resources.locks
    cluster = runner.cluster if run.procedure.config.has_cluster_lock else None
    if not run.lock_turn and not locks.take(lock, task.uuid, identity_of(task)):
        if run.overlap in ("skip", None) and (reason := _reason_to_skip(runner, run, lock)):
            if cluster and not task.is_excused:  # its own run may be on another node
                return await cluster.reason_not_to_wait(run) or reason
            return reason
        if run.overlap == "replace":
            _replace(run, [runner.live[other] for other in locks.contenders(lock)])
        task.steady_queued = run.resources.clock.now()
        run.checkpoints.task_changed()
        run.queue_for_lock()
        break_deadlocks(run, runner.live)
        if cluster and run.overlap is None and (reason := await cluster.reason_not_to_wait(run)):
            return reason
    if run.lock_turn:
        await run.lock_turn
    if cluster:
        return await cluster.take_lock(run) or await _objection(runner, run)
    if run.resources.settings.cluster.database and run.procedure.config.lock_scope == "cluster":
        return "only the daemon can take a lock across the cluster; use 'checker procedure execute'"
    return await _objection(runner, run)


def _replace(run: Run, others: list[Run]) -> None:
    """Cancels the others. Their work counts as this run's, or a job that always hangs would never be stuck."""
    task, now = run.task, run.resources.clock.now()
    own = (other.task for other in others if identity_of(other.task) == identity_of(task))
    task.replaced_seconds = max((each.worked(now) for each in own), default=0)
    for other in others:
        other.cancel(cancelled(f"replaced by task {task.uuid}"))


async def _objection(runner: Runner, run: Run) -> str | None:
    objection = await runner.objection_to(run)
    run.task.is_excused = objection is not None
    return objection


def _reason_to_skip(runner: Runner, run: Run, lock: str) -> str | None:
    """Returns why a run whose lock is taken does not wait for it. Behind its own run, it is excused."""
    task, locks, identity = run.task, run.resources.locks, identity_of(run.task)
    if holder := runner.live.get(locks.holder(lock) or ""):
        is_alike = identity_of(holder.task) == identity
        task.is_excused = is_alike and holder.task.started is not None
    else:
        is_alike = locks.holder_identity(lock) == identity
        # Nothing here would see that another process's run is stuck.
        task.is_excused = is_alike and not locks.is_held_long(lock, run.resources.confirmed_clock.now())
    if is_alike or run.overlap == "skip":
        return f"the lock '{lock_name(lock)}' is held by {locks.describe_holder(lock)}"
    if waiting := locks.waiting_as(lock, identity):
        return f"task {waiting} already waits for the lock '{lock_name(lock)}'"
    return None


def _hand_over(runner: Runner, run: Run) -> None:
    """Takes a run that never started off this node, in the transaction that sends it to another."""
    run.checkpoints.close(keep_checkpoint=False)
    run.resources.history.remove(run.task)
    if run.task.lock:
        run.resources.locks.leave(run.task.lock, run.task.uuid)
    del runner.live[run.task.uuid]
    run.ended.set()


def _start(run: Run) -> None:
    task, resources = run.task, run.resources
    task.status, task.started, task.steady_started = Status.RUNNING, time.time(), resources.clock.now()
    task.log_dir = run_folder_path(f"{resources.settings.places.log_dir}/{task.name}", task.uuid, task.started)
    run.checkpoints.task_changed()
    try:
        make_run_folder(task.log_dir, resources.operators)
    except OSError as error:
        # A full log disk must not stop the job that would clean it.
        resources.events.trouble.publish(task, f"cannot make the run's log folder: {error}")
    details = {"procedure": task.name, "runner": resources.runner_name}
    run.checkpoints.report("start", details | {"trigger": task.trigger, "steps": task.steps_total})


async def _end(runner: Runner, run: Run, runtime: Runtime, status: Status, error: str | None) -> None:
    task, resources = run.current_task(), run.resources
    survivors = resources.processes.survivors_of(task.log_dir)
    if error:
        error = "; ".join([error, *(text for text in survivors if text not in error)])
    elif survivors:
        runtime.trouble("; ".join(survivors))
    task.status = status
    task.error = error and run.state.secrets.mask(error).encode(errors="replace").decode()
    task.finished = task.updated = time.time()
    if task.steady_started:
        run.note_waiting(False)
        seconds = resources.clock.now() - task.steady_started - (run.collection_lag or 0)
        task.duration = round(max(seconds, 0), 6)
    run.checkpoints.report("end", {"status": status, "error": task.error, "seconds": task.duration})
    run.checkpoints.close(keep_checkpoint=status != Status.SUCCESS and task.started is not None)
    result = RunResult(run.state.gauges, run.state.cut_short)
    if status in FAILED and task.started is not None:
        result = result._replace(failed_at=run.lifecycle.failed_at)
    resources.events.task_ended.publish(task, run.procedure.config, result)
    if task.lock:
        resources.locks.leave(task.lock, task.uuid, has_survivors=bool(survivors))
    await resources.store.commit()
    del runner.live[task.uuid]
    run.ended.set()
