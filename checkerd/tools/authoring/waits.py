"""Warns of waits that never end or never begin, and of waits whose attempts spill over to the action."""

from collections.abc import Iterator

from checkerd.commands.kind import Supervised
from checkerd.commands.kinds import definition_of
from checkerd.language.model import Kind, Procedure, Step
from checkerd.tools.authoring.parts import steps_of
from checkerd.tools.authoring.survey import Finding, Place


def inherited_retries(procedure: Procedure) -> Iterator[Finding]:
    for place, step in steps_of(procedure):
        if not step.action or "max" in step.action.attempts:
            continue
        if not (step.action.kind and isinstance(definition_of(step.action.kind), Supervised)):
            continue
        most = step.attempts.get("max", 1)
        if most > 1 and any("max" not in condition.attempts for condition in step.conditions):
            yield Finding(
                (*place, "action"),
                f"the action inherits the step's attempts, so if it fails it runs up to {most} times; "
                "move 'attempts' to the conditions, or give the action its own, such as attempts: {max: 1}",
            )


def idle_conditions(procedure: Procedure) -> Iterator[Finding]:
    for place, step in steps_of(procedure):
        for number, condition in enumerate(step.conditions):
            if condition.kind == Kind.CONST and not (condition.expect or condition.log.before or condition.log.after):
                yield Finding(
                    (*place, "conditions", number),
                    "under 'conditions', a const with no 'expect' always holds, even if it is false; "
                    "add expect: {value: true}, or move it to 'when' or 'assert'",
                )


def endless_waits(procedure: Procedure) -> Iterator[Finding]:
    """The first under each limit, since one line mends them all."""
    config = procedure.config
    limits = (("steps", "timeout", config.timeout), ("finally", "finally-timeout", config.finally_timeout))
    for section, key, limit in limits:
        if limit or not config.schedule:
            continue
        steps = ((place, step) for place, step in steps_of(procedure) if place[0] == section)
        if wait := next((wait for place, step in steps for wait in _waits_in(place, step, procedure)), None):
            yield Finding(
                wait.where,
                f"{wait.message}, and the procedure has a schedule but no {key}, "
                f"so a run can hang without ever failing; set '{key}' under 'config'",
            )


def _waits_in(place: Place, step: Step, procedure: Procedure) -> Iterator[Finding]:
    if step.approve:
        yield Finding((*place, "approve"), "this waits for approval without limit")
    for number, condition in enumerate(step.conditions):
        attempts = step.attempts_of(condition)
        # With no `expect` it cannot miss, and under `min` a miss is an error.
        if condition.expect and attempts.max is None and attempts.min is None:
            yield Finding((*place, "conditions", number), "this condition waits without limit")
    if any(handler.control_flow == "repeat" for handler in procedure.handlers_for(step)):
        yield Finding(place, "a handler repeats this step without limit")
