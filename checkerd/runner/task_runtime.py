"""Gives the engine of one run its real commands, clock, store and children."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import anyio
import msgspec

from checkerd.api.operation import Handlers
from checkerd.base.status import Status
from checkerd.base.stop import Stop, StopReason, cancelled
from checkerd.base.syscalls import boot_id
from checkerd.commands.kind import Call
from checkerd.commands.outcome import failure_of
from checkerd.commands.output import read_output
from checkerd.commands.spec import describe_call, with_raw_bytes
from checkerd.engine.runtime import T, Ticket
from checkerd.language.expressions.cpu_limit import EVENT_LOOP_LIMIT, CpuTimeUp
from checkerd.language.raw_bytes import from_surrogates
from checkerd.language.values import Json, to_json
from checkerd.process.inherited_secrets import SECRETS_VARIABLE
from checkerd.process.protocol import CommandSpec, Outcome, has_succeeded
from checkerd.runner.forked_evaluation import evaluate_in_fork
from checkerd.runner.live_run import Run, deps_of
from checkerd.runner.runner import Runner
from checkerd.store.task import Task

if TYPE_CHECKING:
    from checkerd.runner.built_in_checker import BuiltIn

_TASK_COMMANDS = {"task", "scheduler"}
_LOGGED_IF_PRESENT = ("stopped", "out_of_reach", "not_started", "log_sizes", "log_error")  # of an outcome
_SIBLING_POLL = 0.05
_LONGEST_COMPUTATION = 0.03


class TaskRuntime:
    __slots__ = ("_handlers", "_resources", "_run", "_runner")

    def __init__(self, handlers: Handlers, runner: Runner, run: Run) -> None:
        self._handlers = handlers
        self._runner = runner
        self._run = run
        self._resources = runner.resources

    def now(self) -> float:
        return self._resources.clock.now()

    async def sleep_until(self, moment: float) -> None:
        await anyio.sleep(max(moment - self.now(), 0))

    async def new_ticket(self, call: Call) -> Ticket:
        ticket = self._resources.processes.new_ticket()
        # The quick look spares a fan-out of `procedure execute` a second parse of each call.
        if not _TASK_COMMANDS.isdisjoint(call.kind.built_in_words(call, self._resources.settings) or ()):
            built_in = self._built_in(call)
            if built_in and built_in.is_served:
                return msgspec.structs.replace(ticket, pinned=await built_in.pin())
        return ticket

    async def perform(self, call: Call, ticket: Ticket, *, resumed: bool) -> Json:
        argv: list[str] = []
        if built_in := self._built_in(call):
            if built_in.is_served:
                await self._stop_unless_allowed(needs_vip=not resumed)
                self.report("command", command=call.label)
                return await built_in.perform(call, ticket, resumed=resumed)
            argv = built_in.argv
        return await self._execute(argv, call, ticket, resumed)

    async def compute(self, work: Callable[[], T]) -> T:
        if not isinstance(result := EVENT_LOOP_LIMIT.spend(_LONGEST_COMPUTATION, work), CpuTimeUp):
            return result
        del result  # its traceback holds what was computed so far
        with self._run.checkpoints.frozen():  # a large result is about to be dropped; its receipt has it meanwhile
            return await evaluate_in_fork(work)

    async def wait_for_tasks(self, task_ids: list[str]) -> list[Task]:
        return await self._runner.wait_on_behalf(self._run, task_ids)

    async def wait_for_approval(self, question: str, *, is_new: bool) -> None:
        run = self._run
        run.approval = asyncio.get_running_loop().create_future()
        run.note_waiting(True)
        try:
            if is_new:
                self._resources.events.approval_wanted.publish(run.current_task(), run.procedure.config, question)
            await run.approval
        finally:
            run.approval = None
            run.note_waiting(False)
            self._resources.events.figures_changed.publish(run.task.name)

    async def regain_lock(self) -> None:
        if self._run.lock_turn:
            await asyncio.shield(self._run.lock_turn)  # `finally` may have to wait for it again

    def export(self, gauge: Json) -> None:
        self._resources.events.gauge_set.publish(self._run.task, gauge)
        self.report("metric", name=gauge["name"], labels=gauge["labels"], value=gauge["value"])
        self.save_soon()

    def trouble(self, problem: str) -> None:
        self._resources.events.trouble.publish(self._run.task, self._run.state.secrets.mask(problem))

    def task_record(self) -> Json:
        return self._run.record() | self._run.state.verdict_so_far()

    async def save(self) -> None:
        self._run.checkpoints.state_changed()
        await self._resources.store.commit()

    def save_soon(self) -> None:
        self._run.checkpoints.state_changed()

    def report(self, event: str, **details: Json) -> None:
        self._run.checkpoints.report(event, details)

    def show_waiting(self, reason: str | None) -> None:
        self._run.show_waiting(reason)

    async def stop_commands(self, *, force: bool) -> None:
        run, processes = self._run, self._resources.processes
        stop = cancelled(f"its parent {run.task.uuid} was stopped")
        awaited = [*deps_of(run.state), *run.state.failed_children, *(ticket.id for ticket in run.state.tickets)]
        self._runner.cancel_children(run, awaited, stop, force=force)  # now, so that they end while the commands do
        open_calls = [(index, call, call.ticket) for index, call in run.state.calls.items() if call.ticket]
        outcomes = await processes.stop(run.state.tickets)
        await self._runner.cancel_and_await_children(run, awaited, stop, force=force)
        ended = self._runner.known([ticket.id for _, _, ticket in open_calls])
        for (index, call, ticket), outcome in zip(open_calls, outcomes, strict=True):
            self._account_for(ticket, outcome or {})
            # One that finished just in time must not be repeated by a retry.
            if outcome and has_succeeded(outcome):
                call.done, call.has_result = True, False
            elif (task := ended.get(ticket.id)) and task.status == Status.SUCCESS:
                call.done, call.has_result, call.result = True, True, task.record()
            run.state.note_call(index, call)

    def _built_in(self, call: Call) -> "BuiltIn | None":
        if (words := call.kind.built_in_words(call, self._resources.settings)) is None:
            return None
        from checkerd.runner.built_in_checker import BuiltIn

        return BuiltIn(self._handlers, self._runner, self._run, words)

    async def _execute(self, argv: list[str], call: Call, ticket: Ticket, resumed: bool) -> Json:
        run, config = self._run, self._run.procedure.config
        assert run.task.log_dir
        spec = CommandSpec(
            id=ticket.id,
            argv=argv,
            env=call.environment,
            workdir=call.workdir,
            user=call.user,
            log_dir=run.task.log_dir,
            max_log_size=config.max_log_size,
            capture=call.needs_result,
            timeout=call.timeout,
            deadline=run.lifecycle.deadline,
            kill_after=config.kill_after,
        )
        describe_call(spec, call, self._resources.settings)
        if run.state.secrets.lines:
            spec["secrets"] = run.state.secrets.lines
            if given := run.state.secrets.found_in([spec["argv"], spec["env"]]):
                spec["env"] = spec["env"] | {SECRETS_VARIABLE: to_json(given)}
        if not (resumed and self._resources.processes.may_have_begun(ticket)):
            await self._stop_unless_allowed(needs_vip=True)
        if not resumed:
            self.report("command", call=ticket.id, command=call.label)
        lock = self._resources.locks.descriptor(run.task.lock)
        outcome = await self._resources.processes.outcome(with_raw_bytes(spec), ticket, lock, resumed=resumed)
        if "not_started" in outcome:  # it may quote the spec
            outcome["not_started"] = from_surrogates(outcome["not_started"])
        if resumed and "ended_at" in outcome and ticket.boot.startswith(boot_id()):
            run.collection_lag = min(time.monotonic() - outcome["ended_at"], run.collection_lag or math.inf)
        if outcome.get("stopped") in ("deadline", "cancelled"):
            # The ticket stays open, and is settled with the others when the run ends.
            run.cancel(Stop(StopReason.TIMEOUT) if outcome["stopped"] == "deadline" else cancelled("by request"))
            await anyio.sleep_forever()
        self._account_for(ticket, outcome)
        return self.result_of(call, ticket, outcome, "".join(spec["argv"][:1]))

    async def _stop_unless_allowed(self, *, needs_vip: bool) -> None:
        """Stops the run before an action if it was given up or lost the VIP. Checks and `finally` always go on."""
        run = self._run
        if run.state.position.stage not in ("action", "handler") or run.state.verdict:
            return
        if (objection := await self._runner.objection_to(run)) and needs_vip and run.task.run_on_vip:
            while any(map(self._resources.processes.is_running, run.state.tickets)):
                await anyio.sleep(_SIBLING_POLL)  # calls under way beside it finish
            run.cancel(Stop(StopReason.VIP_LOST, f"{objection} any more"))
            await anyio.sleep_forever()

    def result_of(self, call: Call, ticket: Ticket, outcome: Outcome, program: str) -> Json:
        if failure := failure_of(outcome, call, program):
            raise failure
        if call.needs_result:
            return read_output(self._resources.processes.captured(ticket.id, outcome), call.output)
        return None

    def _account_for(self, ticket: Ticket, outcome: Outcome) -> None:
        run, task = self._run, self._run.task
        run.checkpoints.ticket_spent(ticket.id)
        task.cpu_seconds += outcome.get("cpu_seconds", 0)
        task.max_rss_bytes = max(task.max_rss_bytes, outcome.get("max_rss_bytes", 0))
        if outcome.get("seconds", 0) > 1:
            run.checkpoints.task_changed()
        if "log_error" in outcome:
            self.trouble(f"output was lost: {outcome['log_error']}")
        if outcome:
            ending = {"exit_status": outcome.get("status"), "ok": has_succeeded(outcome)}
            extras = {key: outcome.get(key) for key in _LOGGED_IF_PRESENT if key in outcome}
            self.report("exit", call=ticket.id, **ending, seconds=round(outcome.get("seconds", 0), 6), **extras)
