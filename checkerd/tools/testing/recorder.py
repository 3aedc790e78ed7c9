"""Runs real commands, and notes how each call was answered."""

import time

import msgspec

from checkerd.api.operation import Handlers
from checkerd.commands.kind import Call
from checkerd.engine.runtime import Ticket
from checkerd.language.failures import Failure
from checkerd.language.raw_bytes import from_bytes
from checkerd.language.values import Json, to_json
from checkerd.process.protocol import SILENCE_LIMIT, Outcome
from checkerd.runner.live_run import Run
from checkerd.runner.runner import Runner
from checkerd.runner.task_runtime import TaskRuntime
from checkerd.store.task import Task
from checkerd.tools.testing.cases import Answer, Child
from checkerd.tools.testing.children import TASK_QUERIES
from checkerd.tools.testing.patterns import line_of
from checkerd.tools.testing.placeholders import Placeholders
from checkerd.tools.testing.refusals import BuiltInCalls
from checkerd.tools.testing.trace import Trace

_NEVER_ENDED = 365 * 86400.0
_WORTH_NOTING = 0.1  # seconds


class Recorder(TaskRuntime):
    def __init__(self, handlers: Handlers, runner: Runner, run: Run) -> None:
        super().__init__(handlers, runner, run)
        self._calls: dict[str, tuple[Call, Answer]] = {}  # by ticket, in the order that they started
        self._outcomes: dict[str, Outcome] = {}
        self._children: dict[str, Task] = {}  # by ticket
        self._outputs: dict[str, bytes] = {}
        self.approval_wait = self.cancelled_after = 0.0
        self.starting_values = dict(run.state.variables)
        self.trace = Trace()

    async def perform(self, call: Call, ticket: Ticket, *, resumed: bool) -> Json:
        self._calls[ticket.id] = call, Answer(takes=_NEVER_ENDED)
        began = time.monotonic()
        try:
            result = await super().perform(call, ticket, resumed=resumed)
        except Failure as failure:
            self._note(call, ticket, Answer(exit=1, stderr=failure.message), time.monotonic() - began)
            raise
        finally:
            self._children |= await self._runner.tasks([ticket.id])
        self._note(call, ticket, Answer(stdout=to_json(result)), time.monotonic() - began)
        return result

    async def wait_for_approval(self, question: str, *, is_new: bool) -> None:
        began, self.approval_wait = time.monotonic(), float("inf")
        await super().wait_for_approval(question, is_new=is_new)
        self.approval_wait = time.monotonic() - began

    async def stop_commands(self, *, force: bool) -> None:
        self.cancelled_after = self.cancelled_after or self.now() - (self._run.task.steady_started or 0)
        await super().stop_commands(force=force)

    def report(self, event: str, **details: Json) -> None:
        self.trace.note(event, details)
        super().report(event, **details)

    def answers(self, placeholders: Placeholders) -> list[tuple[str, Answer]]:
        """Returns each call's line and answer, masked. Call it after the run: any command may have fetched a secret."""
        secrets, found = self._run.state.secrets, []
        built_ins = BuiltInCalls(self._run.procedure, self._resources.settings)
        children = {name for task in self._children.values() for name in (task.uuid, task.name)}
        for ticket, (call, answer) in self._calls.items():
            if child := self._children.get(ticket):
                values = secrets.mask_value(child.variables)
                if call.prints_secret:
                    values = {name: placeholders.for_value(value) for name, value in child.variables.items()}
                ending = Child(status=child.status, error=secrets.mask_value(child.error), vars=values)
                answer = Answer(task=ending, takes=_NEVER_ENDED if child.cancelled else _noted(child.duration or 0))
            stdout = placeholders.for_output(call, answer.stdout) if call.prints_secret else secrets.mask(answer.stdout)
            answer = msgspec.structs.replace(answer, stdout=stdout, stderr=secrets.mask(answer.stderr))
            if self._needs_answer(call, built_ins, children):
                found.append((secrets.mask(line_of(call)), answer))
        return found

    def _needs_answer(self, call: Call, built_ins: BuiltInCalls, children: set[str]) -> bool:
        """Returns False for a call that a test handles itself: a bad call of `checker`, or a look at its own child."""
        try:
            request = built_ins.checked_request(call, self._run.record)
        except Failure:
            return False
        return not (
            request and isinstance(request.action, TASK_QUERIES) and children.issuperset(request.action.tasks_named())
        )

    def result_of(self, call: Call, ticket: Ticket, outcome: Outcome, program: str) -> Json:
        self._outcomes[ticket.id] = outcome
        self._outputs[ticket.id] = self._resources.processes.captured(ticket.id, outcome)
        return super().result_of(call, ticket, outcome, program)

    def _note(self, call: Call, ticket: Ticket, served: Answer, seconds: float) -> None:
        """Notes how the call ended. `served` is the answer if the built-in `checker` gave it."""
        answer = served
        if (outcome := self._outcomes.get(ticket.id)) is not None:
            status = int(bool(call.request)) if "not_started" in outcome else outcome.get("status", 0)
            stdout = from_bytes(self._outputs.pop(ticket.id)) or outcome.get("stdout_tail", "")
            if call.marker and not call.needs_result and not outcome.keys() & {"lacks_marker", "not_started"}:
                stdout = call.marker
            answer = Answer(
                stdout=stdout,
                stderr=outcome.get("not_started") or outcome.get("stderr_tail", ""),
                exit=0 if "stopped" in outcome else status if status >= 0 else 128 - status,
                cannot_start="not_started" in outcome and not call.request,
                lost=outcome.get("stopped") == "interrupted",
            )
            if call.request and not call.timeout:
                seconds = min(seconds, SILENCE_LIMIT)  # to a test, a long download is a silence
            seconds = _NEVER_ENDED if outcome.get("stopped") == "timeout" else seconds
        self._calls[ticket.id] = call, msgspec.structs.replace(answer, takes=_noted(seconds))


def _noted(seconds: float) -> float:
    return round(seconds, 1) if seconds >= _WORTH_NOTING else 0.0
