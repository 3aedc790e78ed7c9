"""Walks a loaded procedure: its steps and commands with their key paths, and the templates in any part."""

from collections.abc import Iterator

import msgspec

from checkerd.language.expressions.expression import Expression
from checkerd.language.model import BUILT_IN_HANDLERS, Command, Handler, Procedure, Step
from checkerd.tools.authoring.lint_reader import KeyPath


def steps_of(procedure: Procedure) -> Iterator[tuple[KeyPath, Step]]:
    for number, (name, step) in enumerate(zip(procedure.step_names, procedure.steps, strict=True)):
        yield ("steps" if number < procedure.main_count else "finally", name), step


def own_handlers(procedure: Procedure) -> dict[str, Handler]:
    return {name: each for name, each in procedure.handlers.items() if each is not BUILT_IN_HANDLERS.get(name)}


def commands_of(procedure: Procedure) -> Iterator[tuple[KeyPath, Command]]:
    for key_path, step in steps_of(procedure):
        for key, checks in (("when", step.when), ("assert", step.assert_), ("conditions", step.conditions)):
            for number, check in enumerate(checks):
                yield (*key_path, key, number), check
        if step.action:
            yield (*key_path, "action"), step.action
    for name, handler in own_handlers(procedure).items():
        yield ("error-handlers", name), handler


def expressions_in(part: object) -> Iterator[Expression]:
    """Yields the expressions at any depth, so that a new key needs no mention here."""
    if isinstance(part, Expression):
        yield part
    elif isinstance(part, msgspec.Struct):
        yield from expressions_in(msgspec.structs.astuple(part))
    elif isinstance(part, tuple | list | dict):
        for member in part.values() if isinstance(part, dict) else part:
            if member:
                yield from expressions_in(member)
    else:
        yield from getattr(part, "expressions", ())


def names_read_in(part: object) -> set[str]:
    return {name for expression in expressions_in(part) for name in expression.reads}
