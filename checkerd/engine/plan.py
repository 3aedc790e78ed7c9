"""Fills in a command's templates, giving all of its calls before any is made."""

from collections.abc import Iterator
from hashlib import blake2b

import msgspec

from checkerd.engine.world import Call
from checkerd.language.config import Config
from checkerd.language.expression import Expression
from checkerd.language.failures import ErrorType, Failure
from checkerd.language.model import Command
from checkerd.language.scope import Scope
from checkerd.language.template import Template, unpackings_of, variables_read
from checkerd.language.values import Json, to_text


class Plan(msgspec.Struct):
    calls: list[Call]
    # For each call: what a retry knows it by, even if the file has been edited since.
    keys: list[str]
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
    plan = Plan([], [], [], command.entries.is_list)
    is_process = command.kind != "const"
    env = config.env | command.env if is_process else {}
    workdir, user = (command.workdir or config.workdir, command.user or config.user) if is_process else (None, None)
    settings = [*env.values(), workdir, user]
    repeats: dict[str, int] = {}
    for number, entry in enumerate(command.entries.items):
        plan.unpackings = unpackings_of([entry, *settings])
        scopes = scope.unpack(plan.unpackings)
        plan.widths.append(len(scopes) if plan.unpackings else None)
        differs_by_run = "@run" in variables_read([entry, *settings])
        for each in scopes:
            what = (
                entry.render(each),
                {name: to_text(value.render(each)) for name, value in env.items()},
                _setting("workdir", workdir, each),
                _setting("user", user, each),
            )
            plan.calls.append(Call(command.kind, *what, command.timeout, command.output, needs_result))
            if is_process:
                digest = _digest((number, *each.elements.values()) if differs_by_run else what)
                repeats[digest] = repeats.get(digest, 0) + 1
                plan.keys.append(f"{digest}/{repeats[digest]}")
    return plan


def _digest(value: object) -> str:
    return blake2b(msgspec.json.encode(value, order="sorted"), digest_size=10).hexdigest()


def _setting(key: str, template: Template | None, scope: Scope) -> str | None:
    if template is None:
        return None
    # Falling back to the default would run the command as root, or in the wrong folder.
    if not (text := template.text(scope)):
        raise Failure(ErrorType.TEMPLATE, f"'{key}' came out empty; give it a value")
    return text
