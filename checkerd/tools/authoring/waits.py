"""Warns of waits that never end or never begin, and of waits whose attempts spill over to the action."""

from collections.abc import Iterator

from checkerd.commands.kind import Supervised
from checkerd.commands.kinds import definition_of
from checkerd.language.model import Kind, Procedure, Step
from checkerd.tools.authoring.lint_reader import KeyPath, LintWarning
from checkerd.tools.authoring.traversal import steps_of


def inherited_retries(procedure: Procedure) -> Iterator[LintWarning]:
    for key_path, step in steps_of(procedure):
        if not step.action or "max" in step.action.attempts:
            continue
        if not (step.action.kind and isinstance(definition_of(step.action.kind), Supervised)):
            continue
        most = step.attempts.get("max", 1)
        if most > 1 and any("max" not in condition.attempts for condition in step.conditions):
            yield LintWarning(
                (*key_path, "action"),
                f"the action inherits the step's attempts, so if it fails it runs up to {most} times; "
                "move 'attempts' to the conditions, or give the action its own, such as attempts: {max: 1}",
            )


def constant_conditions(procedure: Procedure) -> Iterator[LintWarning]:
    for key_path, step in steps_of(procedure):
        for number, condition in enumerate(step.conditions):
            if condition.kind == Kind.CONST and not (condition.expect or condition.log.before or condition.log.after):
                yield LintWarning(
                    (*key_path, "conditions", number),
                    "under 'conditions', a const with no 'expect' always holds, even if it is false; "
                    "add expect: {value: true}, or move it to 'when' or 'assert'",
                )


def endless_waits(procedure: Procedure) -> Iterator[LintWarning]:
    """Warns of the first endless wait under each missing timeout, since one line mends them all."""
    config = procedure.config
    limits = (("steps", "timeout", config.timeout), ("finally", "finally-timeout", config.finally_timeout))
    for section, key, limit in limits:
        if limit or not config.schedule:
            continue
        steps = ((key_path, step) for key_path, step in steps_of(procedure) if key_path[0] == section)
        if wait := next((wait for key_path, step in steps for wait in _waits_in(key_path, step, procedure)), None):
            yield LintWarning(
                wait.where,
                f"{wait.message}, and the procedure has a schedule but no {key}, "
                f"so a run can hang without ever failing; set '{key}' under 'config'",
            )


def _waits_in(key_path: KeyPath, step: Step, procedure: Procedure) -> Iterator[LintWarning]:
    if step.approve:
        yield LintWarning((*key_path, "approve"), "this waits for approval without limit")
    for number, condition in enumerate(step.conditions):
        attempts = step.attempts_of(condition)
        # With no `expect` it cannot miss, and under `min` a miss is an error.
        if condition.expect and attempts.max is None and attempts.min is None:
            yield LintWarning((*key_path, "conditions", number), "this condition waits without limit")
    if any(handler.control_flow == "repeat" for handler in procedure.handlers_for(step)):
        yield LintWarning(key_path, "a handler repeats this step without limit")
