"""Decides what a retry does about the children of the task that failed: none that succeeded is run again."""

from collections.abc import Awaitable, Callable

from checkerd.base.errors import Refused
from checkerd.base.status import Status
from checkerd.engine.state import FailedChild, RunState
from checkerd.language.model import Procedure
from checkerd.runner.live_run import Run, deps_of
from checkerd.runner.runner import Runner
from checkerd.store.task import Task


def carry_failures_over(earlier: RunState, state: RunState, procedure: Procedure, failed_step: str | None) -> None:
    """Notes in the retry's state the failed children that it is to retry, once its position is set."""
    at, names = state.position, procedure.step_names
    is_leaving = at.stage == "leave"
    to_come = names[at.step + is_leaving :]
    # Going on from a later step passes over the error, and so over the children that it was about.
    is_passed_over = failed_step not in names[at.step :]
    failures = {
        task: child
        for task, child in earlier.failed_children.items()
        if child.step not in to_come and not (is_passed_over and task in earlier.position.raised_children)
    }
    # An action that has begun may be undoing their work, or running them again itself.
    has_begun = is_leaving or at.is_half_done or state.finished_calls
    if not (has_begun or is_passed_over) and procedure.reads_statuses(procedure.steps[at.step]):
        between = procedure.steps[at.step : names.index(failed_step, at.step) + 1]
        if not any(each.action and each.action.adds_deps for each in between):
            failures = {task: FailedChild() for task in _failed_in_statuses(earlier)} | failures
    state.note_failures(failures)
    at.is_retrying_children = bool(failures)


async def keep_successful_children(runner: Runner, earlier: RunState, state: RunState, step: str) -> None:
    """Has a step that starts again make only the calls that started its failed children, if it has any."""
    if not (calls := earlier.child_calls) or calls.step != step:
        return
    doubtful = [*_failed_in_statuses(earlier), *earlier.failed_children, *deps_of(earlier)]
    children = await runner.tasks(doubtful)
    latest = {task: await _latest_try(runner, children[task]) if task in children else None for task in doubtful}
    renamed = {task: last.uuid for task, last in latest.items() if last and not _has_failed(last)}
    if any(renamed.get(task) != task for task in latest):
        state.keep_finished_calls(calls.renamed(renamed).without(latest.keys() - renamed.keys()))


async def keep_children_retried_by_hand(runner: Runner, retry: Run) -> None:
    """Counts a call with `--wait` as finished if its child has been retried by hand, and has succeeded."""
    state, tickets = retry.state, retry.state.position.failed_tickets
    # Most are commands' tickets, and no reason to need the cluster.
    children = await runner.tasks([*tickets.values()]) if retry.task.has_sent else runner.own([*tickets.values()])
    for key, ticket in tickets.items():
        if (child := children.get(ticket)) and child.retried_as and (last := await _latest_try(runner, child)):
            if last.finished is None:
                raise Refused(f"its child {child.uuid} is being retried as {last.uuid}; wait for that to end")
            if last.status == Status.SUCCESS:
                state.keep_finished_calls({key: [last.record()]})


async def retry_children(runner: Runner, retry: Run, again: Callable[[Task], Awaitable[str]]) -> None:
    """Has the retry wait for a new try of each child that failed. `again` retries a task and returns the new id."""
    state = retry.state
    deps = deps_of(state) if state.position.stage == "leave" else []
    renamed = {task: await _next_try(runner, task, again) for task in dict.fromkeys([*state.failed_children, *deps])}
    state.assign("@deps", [{"task_uuid": renamed[task]} for task in deps])
    if state.child_calls and renamed:
        state.note_child_calls(state.child_calls.renamed(renamed))
    if state.failed_children:
        state.note_failures({renamed[task]: child for task, child in state.failed_children.items()})
        statuses = state.variables["@deps_status"]
        statuses = [each | {"task_uuid": renamed.get(each["task_uuid"], each["task_uuid"])} for each in statuses]
        state.assign("@deps_status", statuses)


async def _next_try(runner: Runner, task_id: str, again: Callable[[Task], Awaitable[str]]) -> str:
    child = await runner.task(task_id)
    if not child or not (last := await _latest_try(runner, child)):
        raise Refused(f"its child {task_id} has been pruned; say where else to go on with --from-step")
    # A task that no procedure started, and that is no retry, was only waited for.
    if not _has_failed(last) or not (child.parent or child.retry_of):
        return last.uuid
    try:
        return await again(last)
    except Refused as error:
        raise type(error)(f"its child {last.uuid} cannot be retried: {error}") from None


async def _latest_try(runner: Runner, first: Task) -> Task | None:
    """Returns the task or its latest retry, passing over retries that never started. None if that was pruned."""
    task: Task | None = first
    while task and task.retried_as:
        task = await runner.task(task.retried_as)
    while task and task.retry_of and task.finished and task.started is None:
        task = await runner.task(task.retry_of)
    return task


def _has_failed(task: Task) -> bool:
    return task.finished is not None and task.status != Status.SUCCESS


def _failed_in_statuses(state: RunState) -> list[str]:
    return [each["task_uuid"] for each in state.variables["@deps_status"] if each["task_status"] != Status.SUCCESS]
