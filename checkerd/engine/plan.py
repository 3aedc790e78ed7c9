"""Fills in a command's templates, giving all of its calls before any is made."""

from collections.abc import Iterator

import msgspec

from checkerd.engine.world import Call
from checkerd.language.config import Config
from checkerd.language.expression import Expression
from checkerd.language.failures import ErrorType, Failure
from checkerd.language.model import Command
from checkerd.language.scope import Scope
from checkerd.language.template import Template, unpackings_of
from checkerd.language.values import Json, to_text


class Plan(msgspec.Struct):
    calls: list[Call]
    # For each entry of the command: how many calls it unpacks to, or None if it is one plain call.
    widths: list[int | None]
    is_list: bool
    unpackings: list[Expression] = []

    @property
    def is_unpacked(self) -> bool:
        return not self.is_list and self.widths[0] is not None

    def elements_of(self, message: Template | None, scope: Scope) -> list[Scope] | None:
        """A scope per call for an unpacked message, which advances together with the command."""
        unpackings = unpackings_of([message])
        return scope.unpack(self.unpackings + unpackings) if unpackings else None

    def shape(self, results: list[Json]) -> Json:
        """The calls' results, nested as the command's entries are."""
        remaining: Iterator[Json] = iter(results)
        entries = [
            next(remaining) if width is None else [next(remaining) for _ in range(width)] for width in self.widths
        ]
        return entries if self.is_list else entries[0]


def plan_command(command: Command, config: Config, scope: Scope, *, needs_result: bool) -> Plan:
    plan = Plan([], [], command.entries.is_list)
    is_process = command.kind != "const"
    env = config.env | command.env if is_process else {}
    workdir, user = (command.workdir or config.workdir, command.user or config.user) if is_process else (None, None)
    shared = unpackings_of([*env.values(), workdir, user])
    for entry in command.entries.items:
        plan.unpackings = unpackings_of([entry]) + shared
        scopes = scope.unpack(plan.unpackings)
        plan.widths.append(len(scopes) if plan.unpackings else None)
        plan.calls += [
            Call(
                command.kind,
                entry.render(each),
                {name: to_text(value.render(each)) for name, value in env.items()},
                _setting("workdir", workdir, each),
                _setting("user", user, each),
                command.timeout,
                command.output,
                needs_result,
            )
            for each in scopes
        ]
    return plan


def _setting(key: str, template: Template | None, scope: Scope) -> str | None:
    if template is None:
        return None
    # Falling back to the default would run the command as root, or in the wrong folder.
    if not (text := template.text(scope)):
        raise Failure(ErrorType.TEMPLATE, f"'{key}' came out empty; give it a value")
    return text
