"""Answers the engine as a test says. It starts no process, and keeps what the engine did for the test to check."""

import asyncio  # the virtual clock is an asyncio loop, and a cancel comes from one of its timers
import math
from collections.abc import Callable
from typing import NoReturn, cast

import anyio
import msgspec

from checkerd.api.operation import Operation
from checkerd.api.options import Request
from checkerd.api.tasks import CancelTask, ExecuteProcedure, ShowTask, StartTask
from checkerd.base.errors import Refused
from checkerd.base.status import Status
from checkerd.base.stop import cancelled
from checkerd.commands.apicall import refuse_unless_successful
from checkerd.commands.kind import Call
from checkerd.commands.outcome import failure_of
from checkerd.commands.output import read_output
from checkerd.config.settings import Settings
from checkerd.engine.lifecycle import Lifecycle
from checkerd.engine.runtime import T, Ticket
from checkerd.engine.start import Start
from checkerd.language.expressions.functions import WALL_CLOCK
from checkerd.language.model import Procedure
from checkerd.language.raw_bytes import to_bytes
from checkerd.language.values import Json
from checkerd.language.variables import public_values
from checkerd.process.protocol import SILENCE_LIMIT, Outcome
from checkerd.store.task import Task
from checkerd.tools.testing.cases import Answer, Case, Child
from checkerd.tools.testing.children import OWN_ID, TASK_QUERIES, SimulatedChild, final_values, running_task
from checkerd.tools.testing.outcomes import misfits, outcome_of
from checkerd.tools.testing.patterns import line_of, one_line
from checkerd.tools.testing.refusals import BuiltInCalls, check_lock_and_instance, program_of
from checkerd.tools.testing.trace import Trace
from checkerd.tools.testing.virtual_time import VirtualLoop

MAX_TURNS = 100_000
_START = 1.0  # to the engine, a time of 0 is no time


class SimulatedRuntime:
    def __init__(
        self, procedure: Procedure, case: Case, settings: Settings, answer_for: Callable[[str], Answer | None]
    ) -> None:
        self._procedure = procedure
        self._case = case
        self._settings = settings
        self._answer_for = answer_for
        self._built_ins = BuiltInCalls(procedure, settings)
        self._children: dict[str, SimulatedChild] = {}  # by id
        self._sleeps = 0
        self.state = Start(case.values_for(procedure.variables)).state(procedure)
        self.status = Status.RUNNING
        self.error: str | None = None
        self.step: str | None = None
        self.seconds = 0.0
        self.abort: str | None = None  # why the test could not go on
        self.calls: list[tuple[str, Call]] = []
        self.trace = Trace()
        self.questions: list[str] = []

    def play(self) -> None:
        anyio.run(self._play, backend_options={"loop_factory": VirtualLoop})

    def mask(self, text: str) -> str:
        """Masks the secrets, also where a call's line has made one space of their blanks."""
        secrets = self.state.secrets
        return secrets.including(map(one_line, secrets.lines)).mask(text)

    async def _play(self) -> None:
        self._loop = loop = cast(VirtualLoop, asyncio.get_running_loop())
        self._lifecycle = lifecycle = Lifecycle(self._procedure, self.state)
        loop.clock.on_standstill = lambda: self._stop(f"it waits for ever for {self.state.position.waiting_for}")
        WALL_CLOCK.set(lambda: self._case.now + loop.time())
        try:
            check_lock_and_instance(self._procedure, self._case.values_for(self._procedure.variables), self.task_record)
        except Refused as refusal:
            self.abort = f"the run would be refused: {refusal}"
            return
        if self._case.cancel_after < math.inf:
            loop.call_later(self._case.cancel_after, lifecycle.cancel, cancelled("by the test"))
        self.status, error = await lifecycle.run(self, _START)
        self.error, self.step, self.seconds = self.state.secrets.mask_value(error), lifecycle.step_name, loop.time()

    def now(self) -> float:
        return _START + self._loop.time()

    async def sleep_until(self, moment: float) -> None:
        self._sleeps += 1
        if self._sleeps > MAX_TURNS:
            await self._give_up(f"it is still waiting after {MAX_TURNS} turns, for {self.state.position.waiting_for}")
        await asyncio.sleep(moment - self.now())

    async def new_ticket(self, call: Call) -> Ticket:
        return Ticket(f"00000000-0000-4000-8000-{len(self.calls) + 1:012}", "test")

    async def perform(self, call: Call, ticket: Ticket, *, resumed: bool) -> Json:
        await anyio.lowlevel.checkpoint_if_cancelled()
        self.calls.append((line := line_of(call), call))
        request = self._built_ins.checked_request(call, self._task("", ticket.id).record)
        program = "" if request else program_of(call, self._settings)
        action = request and request.action
        named = self._children_named(action.tasks_named()) if isinstance(action, Operation) else []
        children = list(filter(None, named))
        if children and isinstance(action, TASK_QUERIES):
            if isinstance(action, ShowTask):
                return children[0].record(self.now())
            records = await self._wait_for(children, call)
            if len(children) == len(named):
                return records
        answer = await self._answer_to(line, call, request)
        if request and isinstance(action, StartTask) and not (answer.exit or answer.lost):
            return await self._start_child(request, call, ticket, answer)
        await self._spend(call, answer.takes)
        if failure := failure_of(outcome_of(call, answer, self.state.secrets), call, program):
            raise failure
        if children and isinstance(action, CancelTask):
            children[0].cancel(self.now())
        return read_output(to_bytes(answer.stdout), call.output) if call.needs_result else None

    async def wait_for_tasks(self, task_ids: list[str]) -> list[Task]:
        if unknown := set(task_ids) - self._children.keys():
            await self._give_up(f"@deps holds {min(unknown)}, which no call of 'checker' has started")
        children = [self._children[task_id] for task_id in task_ids]
        await asyncio.sleep(max((child.ends_at for child in children), default=0) - self.now())
        return [child.final_task() for child in children]

    async def wait_for_approval(self, question: str, *, is_new: bool) -> None:
        self.questions.append(question)
        await (anyio.Event().wait() if self._case.approve_after == math.inf else anyio.sleep(self._case.approve_after))
        self.state.position.is_approved = True

    def task_record(self) -> Json:
        declared, state = self._procedure.variables, self.state
        task = self._task(self._procedure.name, OWN_ID)
        task.step, task.steps_total = self._lifecycle.step_name, self._procedure.main_count
        task.message = "\n".join(self.trace.log) or None
        task.variables = state.secrets.mask_variables(
            declared, {name: value for name, value in state.variables.items() if name in declared}
        )
        return task.record() | state.verdict_so_far()

    def report(self, event: str, **details: Json) -> None:
        self.trace.note(event, details)

    def show_waiting(self, reason: str | None) -> None:
        self.state.position.waiting_for = reason

    def trouble(self, problem: str) -> None:
        self.abort = problem

    async def compute(self, work: Callable[[], T]) -> T:
        return work()

    async def regain_lock(self) -> None:
        """Does nothing, since a test holds no lock."""

    async def stop_commands(self, *, force: bool) -> None:
        """Does nothing, since a simulated command ends with its sleep."""

    async def save(self) -> None:
        """Does nothing, since a test is never resumed."""

    def save_soon(self) -> None:
        """Does nothing, since a test is never resumed."""

    def export(self, gauge: Json) -> None:
        """Does nothing, since the state has the gauges."""

    async def _answer_to(self, line: str, call: Call, request: Request | None) -> Answer:
        if not (answer := self._answer_for(line)):
            await self._give_up(f"no answer is given for this call; add it under 'commands':\n{line}")
        starts_task = isinstance(request and request.action, StartTask)
        for problem in misfits(call, answer, is_built_in=bool(request), starts_task=starts_task):
            await self._give_up(f"the answer does not fit this call: {problem}:\n{line}")
        return answer

    async def _start_child(self, request: Request, call: Call, ticket: Ticket, answer: Answer) -> Json:
        action, ending = request.action, answer.task or Child()
        name, given = (action.name, action.values) if isinstance(action, ExecuteProcedure) else ("", {})
        task = self._task(name, ticket.id)
        if name:
            procedure = self._built_ins.catalog.find(name).runnable()
            try:
                ending = msgspec.structs.replace(ending, vars=final_values(procedure, ending.vars))
            except ValueError as error:
                await self._give_up(f"the answer's 'task' does not fit this call: {error}\n{line_of(call)}")
            declared = procedure.variables
            task.values = self.state.secrets.mask_variables(declared, public_values(declared, given))
        child = self._children[ticket.id] = SimulatedChild(task, ending, self.now() + answer.takes)
        if not request.wait:
            return {"task_uuid": ticket.id}
        await self._spend(call, answer.takes)
        return refuse_unless_successful([child.final_task()])[0]

    def _children_named(self, references: list[str]) -> list[SimulatedChild | None]:
        """Returns each task that is named, by id or procedure, or None for one that the test did not start."""
        latest = {child.task.name: child for child in self._children.values() if child.task.name}
        return [self._children.get(each) or latest.get(each) for each in references]

    async def _wait_for(self, children: list[SimulatedChild], call: Call) -> list[Json]:
        await self._spend(call, max(child.ends_at for child in children) - self.now())
        return refuse_unless_successful([child.final_task() for child in children])

    async def _spend(self, call: Call, seconds: float) -> None:
        limit = call.timeout or (SILENCE_LIMIT if call.request else math.inf)
        if seconds > 0:
            await asyncio.sleep(min(seconds, limit))
        if seconds > limit:
            outcome = Outcome(stopped="timeout") if call.timeout else Outcome(status=1, stderr_tail="timed out")
            raise failure_of(outcome, call) or AssertionError

    def _task(self, name: str, task_id: str) -> Task:
        task = running_task(name, task_id, self._case.now)
        task.updated += self._loop.time()
        return task

    def _stop(self, problem: str) -> None:
        self.abort = self.abort or problem
        self._lifecycle.cancel(cancelled("by the test"), force=True)

    async def _give_up(self, problem: str) -> NoReturn:
        self._stop(problem)
        await anyio.sleep_forever()
        raise AssertionError
