"""Runs a procedure's steps, conditions and error handlers."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice

from checkerd.engine.calls import CallRunner, pause_after, secret_parse_error
from checkerd.engine.children import ChildWaiter
from checkerd.engine.messages import LogMessages
from checkerd.engine.plan import plan_command
from checkerd.engine.results import (
    CommandResult,
    apply_changes,
    check_unpackings,
    false_values,
    listed,
    misses,
    parse_changes,
)
from checkerd.engine.runtime import Runtime, T
from checkerd.engine.state import ChildCalls, Position, RunState
from checkerd.language.expressions.scope import Scope
from checkerd.language.expressions.template import variables_read
from checkerd.language.failures import ErrorType, Failure
from checkerd.language.model import Action, Attempts, Command, Condition, Handler, Parse, Procedure, Step

_ONCE = Attempts()


class Engine:
    """Runs a procedure from wherever its state stands, so starting and resuming are the same."""

    __slots__ = ("_children", "_procedure", "_runtime", "_scope", "_state")

    def __init__(self, procedure: Procedure, state: RunState, runtime: Runtime) -> None:
        self._procedure = procedure
        self._state = state
        self._runtime = runtime
        self._scope = Scope(state.variables, runtime.task_record, on_statuses_read=self._note_statuses_read)
        self._children = ChildWaiter(procedure, state, runtime)

    async def run(self, end: int) -> str | None:
        """Runs the steps before number `end`, and returns the error that ended them, or None for success."""
        steps = self._procedure.steps
        if self._state.position.is_retrying_children:
            await self._children.wait_for_retried()
            if self._state.position.stage != "leave" and (error := self._children.unread_error()):
                return error
        while True:
            at = self._state.position
            await self._run_step(steps[at.step], at)
            if at.flow == "terminate":
                return at.error
            if error := self._children.unread_error():
                return error
            if at.flow == "exit" or (at.flow == "continue" and at.step + 1 == end):
                for unreached in range(at.step + 1, end):
                    self._state.note_reached(self._procedure.step_key(unreached), "start")
                return None
            if at.flow == "repeat":
                interval = Attempts(**steps[at.step].attempts).interval
                wake_at = self._runtime.now() + interval
                self._state.move_to(Position(at.step, wake_at=wake_at, is_half_done=at.is_half_done))
                self._children.keep_successful_calls(at)
                self._runtime.show_waiting(f"the step's repeat, after: {at.error}")
            else:
                self._state.move_to(Position(at.step + 1))

    async def _run_step(self, step: Step, at: Position) -> None:
        if at.stage == "start":
            await self._start_step(step, at)
        try:
            if at.stage == "when":
                at.stage, at.condition = "assert" if await self._applies(step, at) else "leave", 0
            if at.stage == "assert":
                await self._assert(step, at)
                at.stage, at.condition = "approve", 0
            if at.stage == "approve":
                await self._await_approval(step, at)
                at.stage = "conditions"
            if at.stage == "conditions":
                await self._wait_until_met(step, at)
                at.stage = "action"
            if at.stage == "action":
                self._note_reached(at)
                if step.action:
                    at.is_half_done = bool(step.when)
                    await self._perform(step.action, step.attempts_of(step.action))
                at.stage = "leave"
            if not at.handler:
                await self._children.wait()
        except Failure as failure:
            self._choose_handler(step, at, failure)
        if at.handler:
            await self._run_handler(at, at.handler)

    async def _start_step(self, step: Step, at: Position) -> None:
        await self._finish_pause(at)
        self._runtime.show_waiting(None)
        for name, cleared in (("@result", None), ("@deps", [])):
            if self._state.variables[name] != cleared:
                self._state.assign(name, cleared)
        at.stage = "when" if step.when or step.assert_ or step.approve else "conditions"
        place = {"finally": True} if self._state.verdict else {}
        self._runtime.report("step", step=self._procedure.step_names[at.step], number=at.step + 1, **place)

    async def _applies(self, step: Step, at: Position) -> bool:
        while at.condition < len(step.when) and not at.is_half_done:
            if found := await self._ask(step, step.when[at.condition], most=1):
                self._runtime.report("skip", step=self._procedure.step_names[at.step], reason=found[0])
                self._note_reached(at)
                return False
            at.condition += 1
        return True

    async def _assert(self, step: Step, at: Position) -> None:
        while at.condition < len(step.assert_):
            try:
                if found := await self._ask(step, step.assert_[at.condition], most=None):
                    at.failed_asserts[at.condition] = found
            except Failure as failure:
                # The misses so far may be why this one could not be checked.
                earlier = [miss for each in at.failed_asserts.values() for miss in each]
                message = f"{listed(earlier)}; then {failure.message}" if earlier else failure.message
                raise Failure(failure.type, message, failure.also) from None
            at.condition += 1
        if at.failed_asserts:
            at.condition = min(at.failed_asserts)
            raise Failure(ErrorType.CONDITION, listed([miss for each in at.failed_asserts.values() for miss in each]))

    async def _ask(self, step: Step, condition: Condition, most: int | None) -> list[str]:
        """Checks a `when` or an `assert` once, and returns its misses."""
        try:
            return await self._check(step, condition, most, is_question=not condition.expect)
        except Failure as failure:
            if failure.type != ErrorType.CONDITION:
                raise
            self._state.end_command()
            return [failure.message]

    async def _await_approval(self, step: Step, at: Position) -> None:
        if step.approve and not at.is_approved:
            is_new, at.question = at.question is None, self._state.secrets.mask(step.approve.text(self._scope))
            self._runtime.show_waiting(f"approval: {at.question}")
            await self._runtime.wait_for_approval(at.question, is_new=is_new)
            self._runtime.show_waiting(None)

    async def _wait_until_met(self, step: Step, at: Position) -> None:
        while at.condition < len(step.conditions):
            await self._finish_pause(at)
            condition = step.conditions[at.condition]
            attempts = step.attempts_of(condition)
            if miss := await self._miss_of(step, condition, attempts):
                self._count_miss(at, attempts, miss)
            elif at.streak + 1 < (attempts.min or 1):
                at.streak += 1
                self._begin_pause(at, attempts.interval, f"held {at.streak} of {attempts.min} times")
            else:
                at.condition, at.streak = at.condition + 1, 0
        self._runtime.show_waiting(None)

    async def _miss_of(self, step: Step, condition: Condition, attempts: Attempts) -> Failure | None:
        """Returns the miss, or None if the condition holds. An error that `attempts` allows counts as a miss."""
        try:
            found = await self._check(step, condition, most=1)
        except Failure as failure:
            if attempts.max is None or failure.type == ErrorType.TEMPLATE:
                raise
            return failure
        return Failure(ErrorType.CONDITION, found[0]) if found else None

    async def _check(
        self, step: Step, condition: Condition, most: int | None, *, is_question: bool = False
    ) -> list[str]:
        """Runs the condition and returns at most `most` misses. A check whose outcome was lost is made again."""
        others = (*step.commands, *self._procedure.handlers.values())
        needs_result = bool(condition.expect) or any(other.reads_result for other in others)
        needs_result = needs_result or "@result" in variables_read([*self._procedure.config.templates, step.approve])
        for expect in condition.expect:
            check_unpackings(expect.unpackings, (), self._scope)
        while True:
            try:
                result = await self._run_command(condition, _ONCE, (), needs_result, is_question=is_question)
                break
            except Failure as failure:
                if failure.type != ErrorType.INTERRUPTED:
                    raise
                self._state.end_command()
                await self._runtime.sleep_until(self._runtime.now() + min(step.attempts_of(condition).interval, 1))
        if is_question and result.is_constant:
            return list(false_values(condition, result))
        return await self._compute(lambda: list(islice(misses(condition.expect, result, self._scope), most)))

    def _count_miss(self, at: Position, attempts: Attempts, miss: Failure) -> None:
        if attempts.max is None and attempts.min is not None:
            raise Failure(miss.type, miss.message, also=ErrorType.ATTEMPTS)
        at.misses[at.condition] = at.misses.get(at.condition, 0) + 1
        seconds = pause_after(attempts, at.misses[at.condition], miss)
        if attempts.max is not None or attempts.backoff > 1:
            self._runtime.save_soon()
        self._state.end_command()
        self._begin_pause(at, seconds, miss.message)
        at.condition = at.streak = 0

    def _begin_pause(self, at: Position, seconds: float, reason: str) -> None:
        at.wake_at = self._runtime.now() + seconds
        self._runtime.show_waiting(f"condition {at.condition + 1}: {reason}")

    async def _finish_pause(self, at: Position) -> None:
        if at.wake_at:
            await self._runtime.sleep_until(at.wake_at)
            at.wake_at = 0

    async def _perform(self, command: Action | Handler, attempts: Attempts) -> None:
        parse, needs_result = command.parse, bool(command.parse) or command.reads_result
        fetches_secret = any(entry.var != "@deps" and self._procedure.variables[entry.var].is_secret for entry in parse)
        try:
            await self._run_command(command, attempts, parse, needs_result, prints_secret=fetches_secret)
        except Failure as failure:
            if fetches_secret and failure.type == ErrorType.PARSE:
                self._state.assign("@result", None)
                raise secret_parse_error() from None
            raise

    async def _run_command(
        self,
        command: Command,
        attempts: Attempts,
        parse: tuple[Parse, ...],
        needs_result: bool,
        *,
        is_question: bool = False,
        prints_secret: bool = False,
    ) -> CommandResult:
        state, scope, plan = self._state, self._scope, None
        parsed = [entry.var for entry in parse]
        for entry in parse:
            check_unpackings(list(entry.filter.unpackings), parsed, scope)
        if command.kind:
            config = self._procedure.config
            options = {"needs_result": needs_result, "prints_secret": prints_secret}
            plan = await self._compute(partial(plan_command, command, config, scope, secrets=state.secrets, **options))
        # A result with a secret in it is not logged before `parse` has picked that out.
        messages = LogMessages(command.log, plan, parsed + ["@result"] * prints_secret, scope, self._log)
        if not state.position.command_begun:
            messages.before()
            state.position.command_begun = True
        result = CommandResult(None)
        if plan:
            calls = CallRunner(plan, attempts, messages, state, self._runtime, is_question)
            names_every_miss = is_question and state.position.stage == "assert" and len(plan.calls) > 1
            outputs = await calls.make(command.parallel, command.keep_going or names_every_miss)
            result = CommandResult.of(plan, outputs, scope.variables["@result"])
            if needs_result:
                await self._store_result(result, parse)
            if "@deps" in parsed and state.position.stage == "action":
                step = self._procedure.step_names[state.position.step]
                state.note_child_calls(ChildCalls(step, dict(zip(plan.keys, outputs, strict=False))))
        state.position.has_acted |= state.position.stage == "action"
        state.end_command()
        messages.after()
        return result

    async def _store_result(self, result: CommandResult, parse: tuple[Parse, ...]) -> None:
        """Sets `@result` and applies `parse`. If one entry fails none takes effect, but `@result` is still set."""
        declared, scope = self._procedure.variables, self._scope.having({"@result": result.value})
        try:
            changes = await self._compute(partial(parse_changes, parse, result, scope, declared)) if parse else []
        except Failure:
            self._state.assign("@result", result.value)
            raise
        self._state.assign("@result", result.value)
        apply_changes(changes, declared, self._state)

    async def _compute(self, work: Callable[[], T]) -> T:
        at = self._state.position
        # Handed back with the result, since the work may be done in a fork.
        result, at.has_read_statuses = await self._runtime.compute(lambda: (work(), at.has_read_statuses))
        return result

    def _note_reached(self, at: Position) -> None:
        self._state.note_reached(self._procedure.step_key(at.step), at.stage)

    def _note_statuses_read(self) -> None:
        self._state.position.has_read_statuses = True

    def _log(self, message: str) -> None:
        message = self._state.secrets.mask(message)
        self._state.add_message(message)
        self._runtime.report("log", message=message)
        self._runtime.save_soon()

    def _choose_handler(self, step: Step, at: Position, failure: Failure) -> None:
        checks = {"when": step.when, "assert": step.assert_, "conditions": step.conditions}.get(at.stage)
        command = checks[at.condition] if checks else step.action if at.stage in ("action", "leave") else None
        failure = Failure(failure.type, self._state.secrets.mask(failure.message), failure.also)
        levels = (
            [(rule.error_type, rule.handler) for rule in (command.on_error if command else ())],
            [(rule.error_type, rule.handler) for rule in step.on_error],
            [(handler.error_type_default, name) for name, handler in self._procedure.handlers.items()],
        )
        at.handler = next(_matching_handlers(levels, failure), "_terminate")
        self._state.record_finished_calls()
        if at.stage != "leave":
            self._note_reached(at)
        at.stage, at.error = "handler", str(failure)
        name = self._procedure.step_names[at.step]
        self._state.end_command()
        self._state.assign("@error", {"type": failure.type.value, "message": failure.message, "step": name})
        self._runtime.show_waiting(None)
        self._runtime.report("error", step=name, type=failure.type.value, message=failure.message, handler=at.handler)

    async def _run_handler(self, at: Position, name: str) -> None:
        handler = self._procedure.handlers[name]
        try:
            if at.stage == "handler":
                await self._perform(handler, Attempts(**handler.attempts))
                at.stage, at.flow = "leave", handler.control_flow
            await self._children.wait()
        except Failure as failure:
            at.stage, at.flow = "leave", "terminate"
            at.error = f"{at.error}; then the handler '{name}' failed: {failure}"
            await self._children.wait()


def _matching_handlers(levels: Iterable[list[tuple[tuple[str, ...], str]]], failure: Failure) -> Iterator[str]:
    for rules in levels:
        for wanted in (failure.type, failure.also, "*"):
            yield from (handler for types, handler in rules if wanted in types)
