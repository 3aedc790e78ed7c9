"""Prepares a task that goes on where another failed, on the file as it is now: mending that is often the point."""

from functools import partial

from checkerd.api.tasks import StartTask
from checkerd.base.errors import Refused, suggestion
from checkerd.base.status import Status, Trigger
from checkerd.engine.state import Position, RunState, Verdict
from checkerd.language.failures import ErrorType
from checkerd.language.model import Procedure
from checkerd.runner.live_run import Run
from checkerd.runner.retry_children import (
    carry_failures_over,
    keep_children_retried_by_hand,
    keep_successful_children,
    retry_children,
)
from checkerd.runner.runner import Runner
from checkerd.store.task import Task


async def prepare_retry(runner: Runner, failed: Task, from_step: str | None, origin: StartTask) -> list[Run]:
    """Returns the retry, and after it the retries of its children that failed here. The others' are sent."""
    runs: dict[str, tuple[Task, Run]] = {}  # by the earlier task's id, since two parents may wait for one child

    async def prepare(earlier: Task, step: str | None, own_id: str | None, parent_id: str | None) -> str:
        if earlier.uuid not in runs:
            run = await _prepare_one(runner, earlier, step, own_id, parent_id)
            runs[earlier.uuid] = earlier, run
            await retry_children(runner, run, partial(retry_child, run.task.uuid))
        return runs[earlier.uuid][1].task.uuid

    async def retry_child(parent_id: str, child: Task) -> str:
        by_parent = StartTask(parent=parent_id, who=origin.who)
        sent = await runner.cluster.send_retry(child, None, by_parent) if runner.cluster else None
        return sent or await prepare(child, None, None, parent_id)

    await prepare(failed, from_step, origin.task_id, origin.parent)
    if runner.cluster:
        for earlier, run in runs.values():
            await runner.cluster.claim_retry(earlier, run.task.uuid, run.task.from_step)
    for earlier, run in runs.values():
        runner.resources.history.note_retry(earlier, run.task.uuid)
    return [run for _, run in runs.values()]


async def _prepare_one(
    runner: Runner, failed: Task, from_step: str | None, task_id: str | None, parent: str | None
) -> Run:
    """Returns one retry, without its children. After a task that never started, it begins at the beginning."""
    if runner.cluster and failed.is_copy and failed.started is not None:
        failed, checkpoint = await runner.cluster.state_for_retry(failed)
    else:
        checkpoint = runner.resources.history.checkpoint(failed.seq)
    run = _prepare_afresh(runner, failed, task_id, parent)
    run.task.from_step = from_step
    if failed.started is None:
        return run
    if not checkpoint:
        raise Refused(f"the state of task {failed.uuid} could not be stored, so it cannot go on; start a new run")
    earlier = RunState({})
    earlier.restore(checkpoint)
    verdict, step = earlier.verdict, from_step or failed.step or ""
    if verdict and verdict.error:
        earlier.rewind_to_verdict(verdict)
    earlier.forget_read_failures()
    _carry_variables_over(earlier, run.state, run.procedure)
    run.state.carry_over(earlier)
    if earlier.secrets.lines and not run.task.sealed:
        # The file has no secret any more, but the variables may.
        run.task.sealed = runner.resources.seal(run.task.name, runner.resources.start_of(run.task))
    index = _index_of(step, run.procedure, from_step, may_be_final=bool(verdict and not verdict.error))
    run.state.position = Position(index)
    passed = map(run.procedure.step_key, range(index))
    run.task.carried_over = {key: failed.carried_over.get(key, failed.updated) for key in passed}
    if index >= run.procedure.main_count:
        run.state.note_verdict(Verdict(Status.SUCCESS, position=Position(run.procedure.main_count - 1)))
    if failed.step in run.procedure.step_names[:index]:
        run.state.note_reached(failed.step, "action")  # whoever goes on past it has dealt with it
    if step == failed.step:
        _carry_step_over(earlier, run.state, is_forced=from_step is not None)
    carry_failures_over(earlier, run.state, run.procedure, failed.step)
    await keep_children_retried_by_hand(runner, run)
    if from_step:
        await keep_successful_children(runner, earlier, run.state, step)
    return run


def _index_of(step: str, procedure: Procedure, from_step: str | None, *, may_be_final: bool) -> int:
    """Returns the step's index. One of `finally` needs `may_be_final`, or the retry would pass for a success."""
    names = procedure.step_names if may_be_final else procedure.step_names[: procedure.main_count]
    if not step:
        raise Refused("where that task stopped is not known; say where to go on with --from-step")
    if step not in names:
        advice = "" if from_step else " any more, so choose one with --from-step"
        raise Refused(f"'{procedure.name}' has no step '{step}' to go on from{advice}{suggestion(step, names)}")
    return max(index for index, name in enumerate(names) if name == step)


def _prepare_afresh(runner: Runner, earlier: Task, task_id: str | None, parent: str | None) -> Run:
    procedure = runner.resources.catalog.find(earlier.name).runnable()
    public = {name for name, variable in procedure.variables.items() if variable.is_public}
    start = runner.resources.start_of(earlier)
    values = {name: value for name, value in start.values.items() if name in public}
    run = runner.prepare(
        procedure, values, Trigger.RETRY, task_id=task_id, parent=parent, delay=0, secrets=start.secrets
    )
    run.task.retry_of, run.task.has_sent = earlier.uuid, earlier.has_sent or earlier.is_copy
    return run


async def check_retry(runner: Runner, failed: Task, from_step: str | None, retry_id: str | None) -> None:
    """Raises Refused unless the task can be retried, as the task with this id."""
    if failed.uuid in runner.live or failed.finished is None:
        raise Refused(f"task {failed.uuid} has not ended; wait for it, or cancel it first")
    if failed.status == Status.SUCCESS or failed.started is None:
        again = f"checker task retry {failed.retry_of}" if failed.retry_of and failed.started is None else None
        again = again or f"checker scheduler request reschedule --task {failed.uuid}"
        raise Refused(f"task {failed.uuid} is {failed.status}, and has no failed step to go on from; use: {again}")
    if not failed.retried_as or failed.retried_as == retry_id or from_step:
        return
    retry = await runner.task(failed.retried_as)
    # One that has been pruned may well have run.
    if not (retry and retry.finished and retry.started is None):
        raise Refused(
            f"task {failed.uuid} was already retried as {failed.retried_as}, and a second retry could repeat "
            "that one's calls; retry that one, or say where to go on with --from-step"
        )


def _carry_variables_over(earlier: RunState, state: RunState, procedure: Procedure) -> None:
    for name, value in earlier.variables.items():
        try:
            if name in procedure.variables:
                state.assign(name, procedure.variables[name].convert(value, name))
            elif name.startswith("@"):
                state.assign(name, value)
        except ValueError as error:
            raise Refused(f"the file has changed too much for a retry: {error}; start a new run") from None


def _carry_step_over(earlier: RunState, state: RunState, *, is_forced: bool) -> None:
    was = earlier.position
    state.position.is_half_done = was.is_half_done and not was.has_acted
    was_leaving = was.stage == "leave" and was.flow in ("continue", "exit")
    if (was.has_acted or was_leaving) and not is_forced:
        state.position.stage, state.position.flow = "leave", was.flow if was_leaving else "continue"
        state.position.has_acted = was.has_acted
    # When it was the output that was no good, naming the step is the way to get new output.
    elif not was.has_acted and not (is_forced and was.error_type == ErrorType.PARSE):
        earlier.record_finished_calls()
        state.keep_finished_calls(earlier.finished_calls)
        state.position.failed_tickets = was.failed_tickets
