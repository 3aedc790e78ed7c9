"""Serves the built-in `checker` of an `apicall`: the command line's own syntax, without starting a process."""

from functools import partial
from typing import Any

import anyio
import msgspec

from checkerd.api.grammar import parse_quietly
from checkerd.api.health import ListHealth
from checkerd.api.operation import Caller, Handlers, Operation
from checkerd.api.options import LocalCall
from checkerd.api.procedures import AddSchedule
from checkerd.api.tasks import CancelTask, ShowTask, StartTask, WaitForTasks
from checkerd.base.errors import Refused
from checkerd.base.status import Status
from checkerd.base.stop import cancelled
from checkerd.base.times import show_duration
from checkerd.commands.apicall import refuse_unless_successful
from checkerd.commands.kind import Call
from checkerd.engine.runtime import Ticket
from checkerd.language.failures import ErrorType, Failure
from checkerd.language.values import Json, shorten
from checkerd.process.spawn import python_module
from checkerd.runner.live_run import Run
from checkerd.runner.runner import Runner


class BuiltIn:
    def __init__(self, handlers: Handlers, runner: Runner, run: Run, words: list[str]) -> None:
        self._handlers = handlers
        self._run = run
        self._words = words
        self._runner = runner
        try:
            self._request = parse_quietly(words)
        except Refused as error:
            raise Failure(ErrorType.COMMAND, f"checker: {error}") from None

    @property
    def is_served(self) -> bool:
        """Returns whether this runner answers it. That of `checker run` answers only about its own tasks."""
        action = self._request.action
        if isinstance(action, LocalCall) or action.op not in self._handlers.operations or self._request.config:
            return False
        if self._runner.resources.runner_name == "daemon":
            return True
        tasks = action.tasks_named()
        return set(tasks) <= self._runner.own(tasks).keys() if tasks else isinstance(action, StartTask)

    @property
    def argv(self) -> list[str]:
        """Returns the command line for a call that is not served."""
        action = self._request.action
        gives_data = (not isinstance(action, LocalCall) or action.gives_data) and "--" not in self._words
        return [*python_module("checkerd.cli"), *self._words, *(["--json=yes"] if gives_data else [])]

    async def pin(self) -> dict[str, Json]:
        """Returns the arguments whose meaning could change before a restart, as they are meant now."""
        try:
            return await self._runner.retry_on_outage(self._resolve_names, self._run)
        except Refused as error:
            raise Failure(ErrorType.COMMAND, f"checker: {error}") from None

    async def perform(self, call: Call, ticket: Ticket, *, resumed: bool) -> Json:
        if call.marker or call.exit_codes or call.stdin is not None:
            problem = "the built-in checker starts no process, so it has no 'marker', 'exit-codes' or 'stdin'"
            raise Failure(ErrorType.TEMPLATE, f"{problem}; remove that, or use 'shell'")
        try:
            with anyio.move_on_after(call.timeout):
                return await self._runner.retry_on_outage(partial(self._ask, ticket, resumed), self._run)
        except Refused as error:
            raise Failure(ErrorType.COMMAND, f"checker: {error}") from None
        self._run.show_waiting(None)
        stop = cancelled(f"its parent {self._run.task.uuid} stopped waiting")
        await self._runner.cancel_and_await_children(self._run, [ticket.id], stop, force=False)
        child = self._runner.known([ticket.id]).get(ticket.id)
        if child and child.status == Status.SUCCESS:  # all but its `finally` was done, and must not be done again
            return child.record()
        raise Failure(ErrorType.TIMEOUT, f"checker did not end within {show_duration(call.timeout or 0)}")

    @property
    def _operation(self) -> Operation[Any]:
        assert not isinstance(self._request.action, LocalCall), "only an operation is served"
        return self._request.action

    async def _resolve_names(self) -> dict[str, Json]:
        operation = self._operation
        return operation.pinned([await self._handlers.ask(ShowTask(task=task)) for task in operation.tasks_named()])

    async def _ask(self, ticket: Ticket, resumed: bool) -> Json:
        operation, task, secrets = self._operation, self._run.task, self._run.state.secrets
        # A ticket that an earlier release stored has nothing pinned.
        operation.pin(ticket.pinned or await self._resolve_names())
        # The ticket is a new task's id, so a resumed run finds its child and starts no second one.
        operation.note_caller(Caller(f"task {task.uuid}", ticket.id, task.uuid, secrets.lines))
        match operation:
            case WaitForTasks():
                return await self._wait(operation.tasks)
            case StartTask():
                started = await self._handlers.ask(operation)
                self._run.checkpoints.report("child", {"task": started["task_uuid"]})
                if warning := started.pop("warning", None):
                    self._runner.resources.events.trouble.publish(task, warning)
                return (await self._wait([started["task_uuid"]]))[0] if self._request.wait else started
            case CancelTask() if resumed:
                record = await self._handlers.ask(ShowTask(task=operation.task))
                if record["task_status"] == Status.CANCELLED:  # by this call, before the restart
                    return record
            case AddSchedule() if secrets.found_in(operation.values):
                raise Refused("a schedule cannot keep a secret; give the variable 'from-file' or 'from-env'")
            case ListHealth() if self._request.check:
                if names := [job["name"] for job in await self._handlers.ask(operation) if job["needs_attention"]]:
                    raise Refused(f"these jobs need attention: {shorten(', '.join(names))}")
        # Filters take only plain JSON, as the control socket would give.
        return msgspec.json.decode(msgspec.json.encode(await self._handlers.ask(operation)))

    async def _wait(self, task_ids: list[str]) -> list[Json]:
        return refuse_unless_successful(await self._runner.wait_on_behalf(self._run, task_ids))
