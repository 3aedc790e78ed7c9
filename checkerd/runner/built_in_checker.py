"""The built-in `checker` of an `apicall`: the command line's own syntax, served without starting a process."""

import anyio
import msgspec

from checkerd.api.grammar import parse_quietly
from checkerd.api.operations import Operation, pinned, tasks_named
from checkerd.base.errors import Refused
from checkerd.base.status import Status, Trigger
from checkerd.base.stop import cancelled
from checkerd.commands.apicall import refuse_unless_successful
from checkerd.commands.kind import Call
from checkerd.engine.runtime import Ticket
from checkerd.language.failures import ErrorType, Failure
from checkerd.language.scalars import show_duration
from checkerd.language.values import Json
from checkerd.process.spawn import python_module
from checkerd.runner.live_run import Run
from checkerd.runner.runner import Handlers, Runner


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

    async def is_served(self) -> bool:
        """Under `checker run`, only what concerns its own tasks is. The rest is for the daemon to answer."""
        if self._request.operation not in self._handlers or self._request.config:
            return False
        tasks = tasks_named(self._request.arguments)
        return self._runner.resources.runner_name == "daemon" or set(tasks) <= (await self._runner.tasks(tasks)).keys()

    @property
    def argv(self) -> list[str]:
        """For one that is not served."""
        gives_data = self._request.operation not in ("run", "lint", "task.logs") and "--" not in self._words
        return [*python_module("checkerd.cli"), *self._words, *(["--json=yes"] if gives_data else [])]

    async def pin(self) -> dict[str, Json]:
        """Returns the arguments whose meaning could change before a restart, as they are meant now."""
        try:
            return await self._runner.resources.store.retry_on_outage(self._resolve_names)
        except Refused as error:
            raise Failure(ErrorType.COMMAND, f"checker: {error}") from None

    async def perform(self, call: Call, ticket: Ticket, *, resumed: bool) -> Json:
        if call.marker or call.exit_codes or call.stdin is not None:
            problem = "the built-in checker starts no process, so it has no 'marker', 'exit-codes' or 'stdin'"
            raise Failure(ErrorType.TEMPLATE, f"{problem}; remove that, or use 'shell'")
        try:
            with anyio.move_on_after(call.timeout):
                return await self._runner.resources.store.retry_on_outage(self._ask, ticket, resumed)
        except Refused as error:
            raise Failure(ErrorType.COMMAND, f"checker: {error}") from None
        self._run.show_waiting(None)
        stop = cancelled(f"its parent {self._run.task.uuid} stopped waiting")
        await self._runner.cancel_and_await_children(self._run, [ticket.id], stop, force=False)
        child = await self._runner.resources.store.retry_on_outage(self._runner.task, ticket.id)
        if child and child.status == Status.SUCCESS:  # all but its `finally` was done, and must not be done again
            return child.record()
        raise Failure(ErrorType.TIMEOUT, f"checker did not end within {show_duration(call.timeout or 0)}")

    async def _resolve_names(self) -> dict[str, Json]:
        arguments, show = self._request.arguments, self._handlers[Operation.TASK_SHOW]
        return pinned(self._request.operation, arguments, [await show(task) for task in tasks_named(arguments)])

    async def _ask(self, ticket: Ticket, resumed: bool) -> Json:
        request, operations = self._request, self._handlers
        # A ticket that an earlier release stored has nothing pinned.
        arguments = request.arguments | (ticket.pinned or await self._resolve_names())
        if request.operation == Operation.TASK_WAIT:
            return await self._wait(arguments["tasks"])
        if resumed and request.operation == Operation.TASK_CANCEL:
            record = await operations[Operation.TASK_SHOW](arguments["task"])
            if record["task_status"] == Status.CANCELLED:  # by this call, before the restart
                return record
        if request.traits.starts_task:
            # The ticket is the new task's id, so a resumed run finds its child and starts no second one.
            arguments |= {"task_id": ticket.id, "parent": self._run.task.uuid}
        if request.operation == Operation.PROCEDURE_SCHEDULE:
            if self._run.state.secrets.found_in(arguments["values"]):
                raise Refused("a schedule cannot keep a secret; give the variable 'from-file' or 'from-env'")
            arguments["schedule"] = ticket.id[-12:]
        if request.operation == Operation.PROCEDURE_EXECUTE:
            arguments["secrets"] = self._run.state.secrets.lines
        if request.traits.needs_caller:
            arguments["who"] = f"task {self._run.task.uuid}"
        if "trigger" in arguments:
            arguments["trigger"] = Trigger.PROCEDURE
        # Filters take only plain JSON, as the control socket would give.
        answer = msgspec.to_builtins(await operations[request.operation](**arguments))
        if request.traits.starts_task:
            self._run.checkpoints.report("child", {"task": answer["task_uuid"]})
        if request.traits.starts_task and (warning := answer.pop("warning", None)):
            self._runner.resources.events.trouble.publish(self._run.task, warning)
        return (await self._wait([answer["task_uuid"]]))[0] if request.wait else answer

    async def _wait(self, task_ids: list[str]) -> list[Json]:
        return refuse_unless_successful(await self._runner.wait_on_behalf(self._run, task_ids))
