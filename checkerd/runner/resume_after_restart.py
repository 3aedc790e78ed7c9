"""Picks up the runs that the last daemon left unfinished."""

import os

from checkerd.base.errors import Refused
from checkerd.base.file_lock import FileLock
from checkerd.base.status import Status
from checkerd.base.stop import Stop, StopReason
from checkerd.engine.state import RunState
from checkerd.language.loader import load_version
from checkerd.language.model import Procedure
from checkerd.language.yaml_file.document import LoadError
from checkerd.runner.checkpoint_writer import VERSION_ENTRY
from checkerd.runner.live_run import Run
from checkerd.runner.runner import Runner
from checkerd.store.task import Task


async def resume_runs(runner: Runner) -> None:
    resources = runner.resources
    versions: dict[tuple[str, bytes], Procedure] = {}
    runs = [_restore(task, runner, versions) for task in resources.history.unfinished()]
    held = await resources.processes.adopt([ticket for run in runs for ticket in run.state.tickets])
    for run in runs:
        names = [run.task.log_dir or "", *(ticket.id for ticket in run.state.tickets)]
        if run.task.lock and (holders := [name for name in names if name in held]):
            resources.locks.inherit(run.task.lock, run.task.uuid, FileLock(held.pop(holders[-1])))
    for descriptor in held.values():
        os.close(descriptor)
    # Those that held a lock get it back first, and the queues keep their order.
    running = [run for run in runs if run.task.status == Status.RUNNING]
    queued = [run for run in runs if run.task.status == Status.PENDING and run.task.steady_queued]
    for run in running + sorted(queued, key=lambda run: run.task.steady_queued or 0):
        run.queue_for_lock()
    for run in runs:
        runner.launch(run)


def _restore(task: Task, runner: Runner, versions: dict[tuple[str, bytes], Procedure]) -> Run:
    """Returns the task's run at its checkpoint. One that cannot go on comes back cancelled, to record why."""
    settings, entries = runner.resources.settings, {}
    unread: list[str] = []
    try:
        entries = runner.resources.history.checkpoint(task.seq)
        version = task.name, entries.pop(VERSION_ENTRY)
        if version not in versions:
            path = f"{settings.places.procedures_dir}/{task.name}.yaml"
            versions[version] = load_version(path, version[1], settings.defaults)
        procedure = versions[version]
        state = runner.resources.start_of(task).state(procedure, unread.append if task.started else None)
    except Refused as error:
        stop = Stop(StopReason.REFUSED, f"it cannot go on: {error}")
        if isinstance(error, LoadError):
            stop = Stop(StopReason.LOAD_ERROR, f"the version that it started with no longer loads: {error}")
        task.cancelled, task.is_forced = stop.error, True
        procedure = Procedure(name=task.name, path="", source=b"", variables={}, steps=(), step_names=(), handlers={})
        state, task.step, unread = RunState({}), None, []
    state.restore(entries)
    # The run may be past needing it, and has its `finally` to do in any case.
    for problem in unread:
        state.add_message(f"after a restart: {problem}")
    return Run(task, procedure, state, runner.resources)
