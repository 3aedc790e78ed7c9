"""Warns of keys that a `const` takes and has no use for."""

from collections.abc import Iterator

from checkerd.language.model import Kind, Procedure
from checkerd.tools.authoring.parts import commands_of
from checkerd.tools.authoring.survey import Finding

# Not load errors, since files that have them must go on running.
_IDLE_FOR_CONST = ("user", "env", "workdir", "timeout", "output")


def idle_keys(procedure: Procedure) -> Iterator[Finding]:
    for place, command in commands_of(procedure):
        for key in _IDLE_FOR_CONST if command.kind == Kind.CONST else ():
            if getattr(command, key):
                yield Finding((*place, key), f"'{key}' does nothing for 'const', which runs no program; remove it")
