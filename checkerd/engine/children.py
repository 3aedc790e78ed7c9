"""Waits for the tasks in `@deps`, and sees to it that none of their failures goes unnoticed."""

from dataclasses import dataclass

from checkerd.base.status import Status
from checkerd.engine.results import listed
from checkerd.engine.runtime import Runtime
from checkerd.engine.state import FailedChild, Position, RunState
from checkerd.language.failures import ErrorType, Failure
from checkerd.language.model import Procedure
from checkerd.language.values import Json
from checkerd.store.task import Task


@dataclass(slots=True, eq=False, repr=False)
class ChildWaiter:
    """Keeps a failed child in `state.failed_children` until its status is read or a handler has dealt with it."""

    _procedure: Procedure
    _state: RunState
    _runtime: Runtime

    async def wait(self) -> None:
        """Waits for `@deps`. Raises a CommandError for failed children whose status no later step may read."""
        state, at = self._state, self._state.position
        step = self._procedure.step_names[at.step]
        state.forget_read_failures()
        if at.raised_children and at.flow != "terminate":
            state.forget_failures(at.raised_children)
        if deps := state.variables["@deps"]:
            self._runtime.save_soon()
            task_ids = [dep["task_uuid"] for dep in deps]
            # One that succeeded before a repeat or retry of the step may have been pruned since.
            earlier = state.variables["@deps_status"]
            known = {each["task_uuid"]: each for each in earlier if each["task_status"] == Status.SUCCESS}
            tasks = await self._runtime.wait_for_tasks([task for task in task_ids if task not in known])
            known |= {task.uuid: _status_of(task) for task in tasks}
            state.assign("@deps_status", [known[task] for task in task_ids])
            state.assign("@deps", [])
            if at.flow != "terminate":
                failed = {task.uuid: FailedChild(step, task.ending) for task in tasks if task.status != Status.SUCCESS}
                state.note_failures(state.failed_children | failed)
        own = {task: child for task, child in state.failed_children.items() if child.step == step}
        if own and at.flow != "terminate" and not self._may_be_read(self._next_step()):
            at.raised_children = list(own)
            raise Failure(ErrorType.COMMAND, listed([child.ending for child in own.values()]))

    async def wait_for_retried(self) -> None:
        """Waits for the retries of the failed children, and puts their records in `@deps_status`."""
        state = self._state
        tasks = {task.uuid: task for task in await self._runtime.wait_for_tasks(list(state.failed_children))}
        statuses = [
            _status_of(tasks[record["task_uuid"]]) if record["task_uuid"] in tasks else record
            for record in state.variables["@deps_status"]
        ]
        state.assign("@deps_status", statuses)
        failed = {task: child for task, child in state.failed_children.items() if tasks[task].status != Status.SUCCESS}
        state.note_failures({task: FailedChild(child.step, tasks[task].ending) for task, child in failed.items()})
        state.position.is_retrying_children = False

    def keep_successful_calls(self, failed_round: Position) -> None:
        """Arranges that a step which repeats because children failed makes only the calls that started those."""
        calls = self._state.child_calls
        if failed_round.raised_children and calls and calls.step == self._procedure.step_names[failed_round.step]:
            self._state.keep_finished_calls(calls.without(set(failed_round.raised_children)))

    def unread_error(self) -> str | None:
        """Returns the error that ends the run once nothing can read a failed child's status any more."""
        state = self._state
        if not state.failed_children:
            return None
        step = self._next_step()
        if state.verdict and step < len(self._procedure.steps):
            return None  # the tidying up comes first
        shown = {record["task_uuid"] for record in state.variables["@deps_status"]}
        if state.failed_children.keys() <= shown and self._may_be_read(step):
            return None
        state.position.raised_children = list(state.failed_children)
        endings = listed([child.ending for child in state.failed_children.values()])
        return f"{ErrorType.COMMAND}: nothing read @deps_status after {endings}"

    def _next_step(self) -> int:
        at = self._state.position
        if at.flow == "exit":
            return len(self._procedure.steps) if self._state.verdict else self._procedure.main_count
        return at.step + (at.stage == "leave" and at.flow != "repeat")

    def _may_be_read(self, first_step: int) -> bool:
        """Returns whether a step from that one on mentions `@deps_status` before other children replace it."""
        procedure = self._procedure
        for step in procedure.steps[first_step:]:
            # A default handler does not count: it gets this very failure, and the statuses with it.
            handlers = [procedure.handlers[rule.handler] for rule in step.error_rules]
            if procedure.reads_statuses(step) or any(handler.reads_statuses for handler in handlers):
                return True
            if step.action and step.action.adds_deps and not step.when:
                break
        return False


def _status_of(task: Task) -> dict[str, Json]:
    status = task.status if task.status in (Status.SUCCESS, Status.TIMEOUT) else Status.ERROR
    return task.record() | {"task_status": str(status), "task_name": task.name or None}
