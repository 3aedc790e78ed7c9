"""Declares a call, and what each kind of command must say about its calls."""

from abc import ABC, abstractmethod

import msgspec

from checkerd.config.settings import Settings
from checkerd.language.expressions.scope import Scope
from checkerd.language.model import OutputFormat
from checkerd.language.values import Json, shorten
from checkerd.process.protocol import CommandSpec

LONGEST_LABEL = 300


class Call(msgspec.Struct, frozen=True):
    """Holds one element of a command, with every template filled in."""

    kind: "CommandKind"
    arguments: Json
    env: dict[str, str] = {}
    workdir: str | None = None
    user: str | None = None
    timeout: float | None = None
    output: OutputFormat | None = None
    needs_result: bool = False
    ssh: tuple[str, int | None] | None = None
    stdin: str | None = None
    marker: str | None = None
    exit_codes: tuple[int, ...] = ()
    prints_secret: bool = False  # one that is not known yet, and so cannot be masked

    @property
    def label(self) -> str:
        """Returns the name of the call in logs and errors."""
        label = self.kind.label(self)
        return f"{label} on {self.ssh[0]}" if self.ssh else label

    @property
    def environment(self) -> dict[str, str]:
        return self.kind.environment(self)

    @property
    def request(self) -> dict[str, Json]:
        """Returns the web request that the call makes, which is empty if it makes none."""
        return self.arguments if self.kind.makes_request else {}


class CommandKind(ABC):
    """Describes the calls of one kind. A kind derives from the subclass that says how it is run."""

    is_constant = False  # its result is a value that the procedure wrote, which can answer a `when` by itself
    makes_request = False  # and its arguments are that web request
    starts_program = False  # and so takes `workdir` and `user`

    @abstractmethod
    def line(self, call: Call) -> str:
        """Returns the whole call as text, which is what a test matches."""

    def label(self, call: Call) -> str:
        """Returns a short form for logs and errors."""
        return shorten(self.line(call), LONGEST_LABEL)

    def shown(self, call: Call, settings: Settings) -> str:
        """Returns what a dry run prints."""
        return self.line(call)

    def scope_for_entry(self, scope: Scope, env: dict[str, str]) -> Scope:
        """Returns the variables that the call's arguments are filled from."""
        return scope

    def environment(self, call: Call) -> dict[str, str]:
        """Returns the variables to add to the command's environment."""
        return call.env

    def built_in_words(self, call: Call, settings: Settings) -> list[str] | None:
        """Returns the arguments for the built-in `checker`, if the call is to that."""
        return None


class Immediate(CommandKind):
    """Gives its result inside the engine. It is made again after a restart, so it must be safe to repeat."""

    def result(self, call: Call) -> Json:
        return None

    def gauge(self, call: Call) -> Json:
        """Returns the gauge to publish, if any."""
        return None


class Delay(CommandKind):
    """Waits, and nothing more, until a moment that survives a restart."""

    @abstractmethod
    def seconds(self, call: Call) -> float: ...


class Supervised(CommandKind):
    """Runs under a supervisor, at most once for each ticket, and takes `env`."""

    @abstractmethod
    def fill_spec(self, spec: CommandSpec, call: Call, settings: Settings) -> None:
        """Puts into the spec what the supervisor is to start."""
