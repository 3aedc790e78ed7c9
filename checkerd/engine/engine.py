"""Steps, conditions and error handlers."""

from collections.abc import Iterable, Iterator

from checkerd.engine.calls import Calls, limit_reached
from checkerd.engine.messages import Messages
from checkerd.engine.plan import plan_command
from checkerd.engine.results import Result, apply_parse, check_unpackings, first_miss
from checkerd.engine.state import Position, RunState
from checkerd.engine.world import World
from checkerd.language.failures import ErrorType, Failure
from checkerd.language.model import Attempts, Command, Condition, Parse, Procedure, Step
from checkerd.language.scope import Scope
from checkerd.language.template import variables_read

_ONCE = Attempts()


class Engine:
    """Runs a procedure from wherever its state stands, so starting and resuming are the same."""

    __slots__ = ("_procedure", "_scope", "_state", "_world")

    def __init__(self, procedure: Procedure, state: RunState, world: World) -> None:
        self._procedure = procedure
        self._state = state
        self._world = world
        self._scope = Scope(state.variables, world.task_record)

    async def run(self) -> str | None:
        """The error that ended the run, or None for success."""
        steps = self._procedure.steps
        while True:
            at = self._state.position
            await self._run_step(steps[at.step], at)
            if at.flow == "terminate":
                return at.error
            if at.flow == "exit" or (at.flow == "continue" and at.step + 1 == len(steps)):
                return None
            if at.flow == "repeat":
                interval = Attempts(**steps[at.step].attempts).interval
                self._state.move_to(Position(at.step, wake_at=self._world.now() + interval))
                self._world.show_waiting(f"the step's repeat, after: {at.error}")
            else:
                self._state.move_to(Position(at.step + 1))

    async def _run_step(self, step: Step, at: Position) -> None:
        if at.stage == "start":
            await self._start_step(at)
        try:
            if at.stage == "conditions":
                await self._wait_until_met(step, at)
                at.stage = "action"
            if at.stage == "action":
                if step.action:
                    await self._perform(step.action, step.attempts_of(step.action), step.action.parse)
                at.stage = "leave"
        except Failure as failure:
            self._choose_handler(step, at, failure)
        if at.stage == "handler":
            await self._run_handler(at)
        await self._wait_for_deps()

    async def _start_step(self, at: Position) -> None:
        await self._pause(at)
        self._world.show_waiting(None)
        for name, cleared in (("@result", None), ("@deps", [])):
            if self._state.variables[name] != cleared:
                self._state.assign(name, cleared)
        at.stage = "conditions"
        self._world.report("step", step=self._procedure.step_names[at.step], number=at.step + 1)

    async def _wait_until_met(self, step: Step, at: Position) -> None:
        while at.condition < len(step.conditions):
            await self._pause(at)
            condition = step.conditions[at.condition]
            attempts = step.attempts_of(condition)
            if miss := await self._check(step, condition, attempts):
                self._count_miss(at, attempts, miss)
            elif at.streak + 1 < (attempts.min or 1):
                at.streak += 1
                self._wait(at, attempts, f"condition {at.condition + 1}: held {at.streak} of {attempts.min} times")
            else:
                at.condition, at.streak = at.condition + 1, 0
        self._world.show_waiting(None)

    async def _check(self, step: Step, condition: Condition, attempts: Attempts) -> Failure | None:
        """None if the condition holds. An error that `attempts` allows counts as a miss."""
        others = (*step.conditions, step.action, *self._procedure.handlers.values())
        needs_result = bool(condition.expect) or any(other.reads_result for other in others if other)
        needs_result = needs_result or "@result" in variables_read(self._procedure.config.templates)
        for expect in condition.expect:
            check_unpackings(expect.unpackings, (), self._scope)
        while True:
            try:
                result = await self._run_command(condition, _ONCE, (), needs_result=needs_result)
                miss = first_miss(condition.expect, result, self._scope)
                return Failure(ErrorType.CONDITION, miss) if miss else None
            except Failure as failure:
                if failure.type == ErrorType.INTERRUPTED:
                    self._state.end_command()
                    await self._world.sleep_until(self._world.now() + min(attempts.interval, 1))
                elif attempts.max is None or failure.type == ErrorType.TEMPLATE:
                    raise
                else:
                    return failure

    def _count_miss(self, at: Position, attempts: Attempts, miss: Failure) -> None:
        if attempts.max is not None:
            misses = at.misses[at.condition] = at.misses.get(at.condition, 0) + 1
            if misses >= attempts.max:
                raise limit_reached(misses, miss)
            self._world.save_soon()
        elif attempts.min is not None:
            raise Failure(miss.type, miss.message, also=ErrorType.ATTEMPTS)
        self._state.end_command()
        self._wait(at, attempts, f"condition {at.condition + 1}: {miss.message}")
        at.condition = at.streak = 0

    def _wait(self, at: Position, attempts: Attempts, reason: str) -> None:
        at.wake_at = self._world.now() + attempts.interval
        self._world.show_waiting(reason)

    async def _pause(self, at: Position) -> None:
        if at.wake_at:
            await self._world.sleep_until(at.wake_at)
            at.wake_at = 0

    async def _perform(self, command: Command, attempts: Attempts, parse: tuple[Parse, ...]) -> None:
        await self._run_command(command, attempts, parse, needs_result=bool(parse) or command.reads_result)

    async def _run_command(
        self, command: Command, attempts: Attempts, parse: tuple[Parse, ...], *, needs_result: bool
    ) -> Result:
        state, scope = self._state, self._scope
        for entry in parse:
            check_unpackings(list(entry.filter.unpackings), [entry.var for entry in parse], scope)
        plan = plan_command(command, self._procedure.config, scope, needs_result=needs_result) if command.kind else None
        messages = Messages(command.log, plan, [entry.var for entry in parse], scope, self._log)
        if not state.position.command_begun:
            messages.before()
            state.position.command_begun = True
        result = Result(None, set())
        if plan:
            outputs = await Calls(plan, attempts, messages, state, self._world).make(command.parallel)
            texts = {
                id(each)
                for each in outputs
                if isinstance(each, str) and (command.kind != "const" or each is scope.variables["@result"])
            }
            result = Result(plan.shape(outputs), texts)
            if needs_result:
                state.assign("@result", result.value)
            apply_parse(parse, result, scope, self._procedure.variables, state)
        state.position.has_acted |= state.position.stage == "action"
        state.end_command()
        messages.after()
        return result

    def _log(self, message: str) -> None:
        self._state.add_message(message)
        self._world.report("log", message=message)
        self._world.save_soon()

    def _choose_handler(self, step: Step, at: Position, failure: Failure) -> None:
        command = step.conditions[at.condition] if at.stage == "conditions" else step.action
        assert command
        levels = (
            [(rule.error_type, rule.handler) for rule in command.on_error],
            [(rule.error_type, rule.handler) for rule in step.on_error],
            [(handler.error_type_default, name) for name, handler in self._procedure.handlers.items()],
        )
        at.handler = next(_matching_handlers(levels, failure), "_terminate")
        self._state.set_finished_calls_aside()
        at.stage, at.error = "handler", str(failure)
        name = self._procedure.step_names[at.step]
        self._state.end_command()
        self._state.assign("@error", {"type": failure.type.value, "message": failure.message, "step": name})
        self._world.show_waiting(None)
        self._world.report("error", step=name, type=failure.type.value, message=failure.message, handler=at.handler)

    async def _run_handler(self, at: Position) -> None:
        assert at.handler
        handler = self._procedure.handlers[at.handler]
        try:
            await self._perform(handler, Attempts(**handler.attempts), handler.parse)
            at.flow = handler.control_flow
        except Failure as failure:
            at.flow, at.error = "terminate", f"{at.error}; then the handler '{at.handler}' failed: {failure}"
        at.stage = "leave"

    async def _wait_for_deps(self) -> None:
        if deps := self._state.variables["@deps"]:
            self._world.save_soon()
            records = await self._world.wait_for_tasks([dep["task_uuid"] for dep in deps])
            for record in records:
                if record["task_status"] not in ("SUCCESS", "TIMEOUT"):
                    record["task_status"] = "ERROR"
            self._state.assign("@deps_status", records)


def _matching_handlers(levels: Iterable[list[tuple[tuple[str, ...], str]]], failure: Failure) -> Iterator[str]:
    for rules in levels:
        for wanted in (failure.type, failure.also, "*"):
            yield from (handler for types, handler in rules if wanted in types)
