"""Fills in a command's templates, giving all of its calls before any is made."""

from hashlib import blake2b

import msgspec

from checkerd.commands.kind import Call, CommandKind, Immediate, Supervised
from checkerd.commands.kinds import definition_of
from checkerd.engine.secrets import NO_SECRETS, Secrets
from checkerd.language.config import Config
from checkerd.language.expressions.expression import Expression
from checkerd.language.expressions.scope import MAX_UNPACKED, Scope
from checkerd.language.expressions.template import Template, expressions_of, unpackings_of
from checkerd.language.failures import ErrorType, Failure
from checkerd.language.model import Command
from checkerd.language.values import Json

_MAX_UNPACKED_BYTES = 128 << 20


class Plan(msgspec.Struct):
    kind: CommandKind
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
        """Returns a scope per call for an unpacked message, which advances together with the command, else None."""
        unpackings = unpackings_of([message])
        return scope.unpack(self.unpackings + unpackings) if unpackings else None

    def shape(self, results: list[Json]) -> Json:
        """Returns the calls' results, nested as the command's entries are."""
        remaining = iter(results)
        entries = [
            next(remaining) if width is None else [next(remaining) for _ in range(width)] for width in self.widths
        ]
        return entries if self.is_list else entries[0]


def plan_command(
    command: Command,
    config: Config,
    scope: Scope,
    *,
    needs_result: bool,
    prints_secret: bool = False,
    secrets: Secrets = NO_SECRETS,
) -> Plan:
    assert command.kind
    kind = definition_of(command.kind)
    plan = Plan(kind, [], [], [], command.entries.is_list)
    env = config.env | command.env if isinstance(kind, Supervised) else {}
    workdir = command.workdir or config.workdir if kind.starts_program else None
    user = command.user or config.user if kind.starts_program else None
    settings = [*env.values(), workdir, user, command.ssh, command.stdin, command.marker]
    repeats: dict[str, int] = {}
    unpacked_bytes = 0
    for number, entry in enumerate(command.entries.items):
        plan.unpackings = unpackings_of([entry, *settings])
        scopes = scope.unpack(plan.unpackings)
        if len(plan.calls) + len(scopes) > MAX_UNPACKED:
            problem = f"the command unpacks to over {MAX_UNPACKED} calls"
            raise Failure(ErrorType.TEMPLATE, f"{problem}; spread them over several steps")
        plan.widths.append(len(scopes) if plan.unpackings else None)
        differs_by_run = any(part.differs_by_run for part in expressions_of([entry, *settings]))
        for each in scopes:
            env_values = {name: value.strict_text(each) for name, value in env.items()}
            call = Call(
                kind,
                entry.render(kind.scope_for_entry(each, env_values)),
                env_values,
                _setting("workdir", workdir, each),
                _setting("user", user, each),
                command.timeout,
                command.output,
                needs_result,
                command.ssh.render(each) if command.ssh else None,
                command.stdin.text(each) if command.stdin else None,
                command.marker.render(each) if command.marker else None,
                command.exit_codes,
                prints_secret,
            )
            plan.calls.append(call)
            unpacked_bytes += len(msgspec.json.encode(_what_it_does(call))) if len(scopes) > 1 else 0
            if unpacked_bytes > _MAX_UNPACKED_BYTES:
                problem = f"the command unpacks to over {_MAX_UNPACKED_BYTES >> 20} MiB"
                raise Failure(ErrorType.TEMPLATE, f"{problem}; give each call only its own part of the data")
            if not isinstance(kind, Immediate):
                # Masked, so that a secret can be renewed before a retry.
                digest = _digest(
                    secrets.mask_value([number, *each.elements.values()] if differs_by_run else _what_it_does(call))
                )
                repeats[digest] = repeats.get(digest, 0) + 1
                plan.keys.append(f"{digest}/{repeats[digest]}")
    return plan


def _what_it_does(call: Call) -> list[Json]:
    where_and_input = (list(call.ssh or ()), call.stdin) if call.ssh or call.stdin else ()
    return [call.arguments, call.env, call.workdir, call.user, *where_and_input]


def _digest(value: object) -> str:
    return blake2b(msgspec.json.encode(value, order="sorted"), digest_size=10).hexdigest()


def _setting(key: str, template: Template | None, scope: Scope) -> str | None:
    if template is None:
        return None
    # Falling back to the default would run the command as root, or in the wrong folder.
    if not (text := template.strict_text(scope)):
        raise Failure(ErrorType.TEMPLATE, f"'{key}' came out empty; give it a value")
    return text
