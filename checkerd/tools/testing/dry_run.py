"""Works out what a procedure would run, as far as that can be told without running anything."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Literal, TypedDict, cast

from checkerd.commands.kind import Call
from checkerd.config.settings import Settings
from checkerd.engine.messages import LogMessages
from checkerd.engine.plan import Plan, plan_command
from checkerd.engine.results import CommandResult, false_values, listed, misses
from checkerd.engine.start import Start
from checkerd.language.expressions.scope import Scope
from checkerd.language.expressions.template import Template, unpackings_of, variables_read
from checkerd.language.failures import ErrorType, Failure
from checkerd.language.model import Action, Command, Condition, Kind, Log, Procedure, Step
from checkerd.language.values import BEFORE_SHORTENING, Json, to_json
from checkerd.language.variables import public_values
from checkerd.process.secret_masking import MASK
from checkerd.tools.authoring.traversal import own_handlers
from checkerd.tools.testing.children import running_task
from checkerd.tools.testing.known_values import KnownValues
from checkerd.tools.testing.patterns import ssh_target
from checkerd.tools.testing.refusals import BuiltInCalls, program_of

_WITHHELD = "the reason is not shown, since it may quote a secret"


class ShownCommand(TypedDict, total=False):
    role: str
    calls: list[dict[str, Json]]
    expect: list[str]
    skipped: str
    error: str


class Part(TypedDict):
    kind: Literal["config", "step", "finally", "handler"]
    name: str
    commands: list[ShownCommand]


class DryRun:
    """Follows the way on which nothing fails. A value that a command would give stays the template that reads it."""

    def __init__(self, procedure: Procedure, given: Mapping[str, Json], settings: Settings) -> None:
        self._procedure = procedure
        self._settings = settings
        self._state = Start(public_values(procedure.variables, given)).state(procedure)
        self._known = KnownValues(procedure, self._state)
        self._built_ins = BuiltInCalls(procedure, settings, is_unfilled=lambda text: "{{" in text)

    def parts(self) -> list[Part]:
        BEFORE_SHORTENING.set(lambda text: self._state.secrets.mask(text))
        parts = list(self._parts())
        for command in (command for part in parts for command in part["commands"]):
            masked = {key: self._state.secrets.mask_value(value) for key, value in command.items() if key != "role"}
            command |= cast(ShownCommand, masked)
        return parts

    def _parts(self) -> Iterator[Part]:
        procedure = self._procedure
        names = {"lock": procedure.config.lock, "instance": procedure.config.instance}
        if commands := [self._text(key, each) for key, each in names.items() if isinstance(each, Template)]:
            yield {"kind": "config", "name": procedure.name, "commands": commands}
        handlers = own_handlers(procedure)
        # A handler may run at any point, and `finally` after any step.
        self._known.forget(entry for handler in handlers.values() for entry in handler.parse)
        steps = list(zip(procedure.step_names, procedure.steps, strict=True))
        for is_main, section in ((True, steps[: procedure.main_count]), (False, steps[procedure.main_count :])):
            for name, step in section:
                yield {"kind": "step" if is_main else "finally", "name": name, "commands": list(self._step(step))}
            self._known.forget(entry for _, step in section if step.action for entry in step.action.parse)
        for name, handler in handlers.items():
            then = ShownCommand(role="then", calls=[{"command": handler.control_flow}])
            yield {"kind": "handler", "name": name, "commands": [*self._command("action", handler), then]}

    def _step(self, step: Step) -> Iterator[ShownCommand]:
        for condition in step.when:
            yield from (commands := self._command("when", condition))
            if any("skipped" in shown for shown in commands):
                return
        asserts = [shown for condition in step.assert_ for shown in self._command("assert", condition)]
        yield from asserts
        if any("error" in shown for shown in asserts):
            self._known.forget(step.action.parse if step.action else ())
            return
        if step.approve:
            yield self._text("approve", step.approve)
        for condition in step.conditions:
            yield from self._command("condition", condition)
        if step.action:
            is_sure = all(each.kind == Kind.CONST and self._known.knows(_inputs(each)) for each in step.when)
            yield from self._command("action", step.action, is_sure=is_sure)

    def _command(self, role: str, command: Command, *, is_sure: bool = False) -> list[ShownCommand]:
        """Returns the command as it is shown, between its log lines. `is_sure` says that no `when` might skip it."""
        plans: dict[bool, Plan] = {}
        described = self._attempt(role, partial(self._calls, command, plans)) if command.kind else {}
        if "error" in described:
            self._known.forget(getattr(command, "parse", ()))
            return [described]
        before = self._log(command, Log(before=command.log.before), plans)
        is_const = command.kind == Kind.CONST and self._known.knows(variables_read(command.entries.items))
        try:
            if is_const and isinstance(command, Condition) and role != "condition":
                described |= self._verdict(role, command, plans[False])
            if is_const and is_sure and isinstance(command, Action) and self._known.knows(_inputs(command)):
                self._known.store(command.parse, _result(plans[False]), is_secret=self._is_secret(command))
            else:
                self._known.forget(getattr(command, "parse", ()))
        except Failure as failure:
            self._known.forget(getattr(command, "parse", ()))
            described["error"] = f"{failure.type}: {_WITHHELD if self._is_secret(command) else failure.message}"
        return [*before, *filter(None, [described]), *self._log(command, Log(after=command.log.after), plans)]

    def _attempt(self, role: str, work: Callable[[Scope, bool], ShownCommand]) -> ShownCommand:
        """Does the work with the secrets unfilled, to show it, and then with their values, to see if it would fail."""
        shown: ShownCommand = {"role": role}
        try:
            shown |= work(self._known.scope(to_show=True), True)
        except Failure as failure:
            return shown | {"error": str(failure)}
        try:
            work(self._known.scope(to_show=False), False)
        except Failure as failure:
            shown["error"] = f"{failure.type}: {_WITHHELD}"
        return shown

    def _text(self, role: str, template: Template) -> ShownCommand:
        return self._attempt(role, lambda scope, _: {"calls": [{"command": template.text(scope)}]})

    def _calls(self, command: Command, plans: dict[bool, Plan], scope: Scope, to_show: bool) -> ShownCommand:
        plan = plans[to_show] = plan_command(command, self._procedure.config, scope, needs_result=False)
        described: ShownCommand = {"calls": []}
        for call in plan.calls:
            if call.kind.built_in_words(call, self._settings) is not None:
                self._built_ins.checked_request(call, running_task("").record)
            elif call.kind.starts_program:
                program_of(call, self._settings)
            described["calls"].append(_shown_call(call, self._settings))
        if command.kind == Kind.CONST and self._known.is_secret(_targets(command)):
            described["calls"] = [{"command": f"const {MASK}"}]
        if isinstance(command, Condition):
            described["expect"] = [
                f"{each.filter.source} {each.op} {to_json(each.value.render(element))}"
                for each in command.expect
                for element in scope.unpack(unpackings_of([each.value]))
            ]
        return described

    def _log(self, command: Command, log: Log, plans: dict[bool, Plan]) -> list[ShownCommand]:
        def lines(scope: Scope, to_show: bool) -> ShownCommand:
            written: list[str] = []
            plan = plans.get(to_show)
            if plan and log.after and any(each.reads & _targets(command) for each in plan.unpackings):
                plan = None  # `parse` has replaced the array that its calls came from
            messages = LogMessages(log, plan, _targets(command), scope, written.append)
            messages.before()
            for index in range(len(plan.calls) if plan else 0):
                messages.before_call(index)
                messages.after_call(index, None)
            messages.after()
            return {"calls": [{"command": line} for line in written]}

        return [self._attempt("log", lines)] if log.before or log.after else []

    def _verdict(self, role: str, condition: Condition, plan: Plan) -> ShownCommand:
        """Judges a `const` whose value is known, and returns why its step is skipped, if it is. Raises Failure."""
        result = _result(plan)
        known = [
            each
            for each in condition.expect
            if self._known.knows(each.filter.inputs | variables_read([each.value, each.message]))
        ]
        scope = self._known.scope(to_show=False)
        found = misses(known, result, scope) if condition.expect else false_values(condition, result)
        if role == "when":
            miss = next(found, None)
            return {"skipped": _WITHHELD if self._is_secret(condition) else miss} if miss else {}
        if problems := list(found):
            raise Failure(ErrorType.CONDITION, listed(problems))
        return {}

    def _is_secret(self, command: Command) -> bool:
        return self._known.is_secret(_inputs(command))


def _shown_call(call: Call, settings: Settings) -> dict[str, Json]:
    details = {
        "ssh": call.ssh and (call.ssh if isinstance(call.ssh, str) else ssh_target(call.ssh)),
        "user": call.user,
        "workdir": call.workdir,
        "env": call.environment,
        "stdin": call.stdin,
        "headers": call.request.get("headers"),
        "body": call.request.get("body"),
    }
    return {"command": call.kind.shown(call, settings)} | {key: value for key, value in details.items() if value}


def _result(plan: Plan) -> CommandResult:
    outputs = [call.arguments for call in plan.calls]
    return CommandResult(plan.shape(outputs), outputs)


def _targets(command: Command) -> set[str]:
    return {entry.var for entry in getattr(command, "parse", ())}


def _inputs(command: Command) -> set[str]:
    """Returns the variables that the command's value, `expect` and `parse` involve."""
    expectations, entries = getattr(command, "expect", ()), getattr(command, "parse", ())
    templates = [*command.entries.items, *(shown for each in expectations for shown in (each.value, each.message))]
    filters = [each.filter for each in (*expectations, *entries)]
    return variables_read(templates).union(_targets(command), *(each.inputs for each in filters))
