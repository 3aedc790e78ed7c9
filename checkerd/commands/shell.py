"""Defines `shell`, which gives text to bash."""

from checkerd.commands.kind import Call, Supervised
from checkerd.config.settings import Settings
from checkerd.language.expressions.scope import Scope
from checkerd.language.values import shorten
from checkerd.process.protocol import CommandSpec

SHELL = "bash"


class Shell(Supervised):
    starts_program = True

    def line(self, call: Call) -> str:
        return " ".join(call.arguments["text"].split())

    def label(self, call: Call) -> str:
        return f"`{shorten(self.line(call), 100)}`"

    def shown(self, call: Call, settings: Settings) -> str:
        return str(call.arguments["text"])

    def scope_for_entry(self, scope: Scope, env: dict[str, str]) -> Scope:
        # To a shell, `env` wins over a variable of the same name.
        return scope.having(env) if env else scope

    def environment(self, call: Call) -> dict[str, str]:
        return {**call.arguments["env"], **call.env}

    def fill_spec(self, spec: CommandSpec, call: Call, settings: Settings) -> None:
        # Under sshd, bash would read its rc files.
        spec["argv"] = [SHELL, "--norc", "-euo", "pipefail", "-c", "--", call.arguments["text"]]
