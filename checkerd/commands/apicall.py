"""Defines `apicall`, which runs a program, a plugin or the built-in `checker` with no shell."""

from checkerd.base.status import Status
from checkerd.commands.kind import Call, Supervised
from checkerd.config.settings import Settings
from checkerd.language.failures import ErrorType, Failure
from checkerd.language.values import Json
from checkerd.language.words import join_words
from checkerd.process.protocol import CommandSpec
from checkerd.store.task import Task


class Apicall(Supervised):
    starts_program = True

    def line(self, call: Call) -> str:
        return join_words(call.arguments)

    def shown(self, call: Call, settings: Settings) -> str:
        is_built_in = self.built_in_words(call, settings) is not None
        return self.line(call) if is_built_in else join_words(program_words(call.arguments, settings))

    def built_in_words(self, call: Call, settings: Settings) -> list[str] | None:
        return None if call.ssh else built_in_words(call.arguments, settings)

    def fill_spec(self, spec: CommandSpec, call: Call, settings: Settings) -> None:
        spec["argv"] = spec["argv"] or program_words(call.arguments, settings)


def built_in_words(words: list[str], settings: Settings) -> list[str] | None:
    """Returns the arguments for `checker`, if the call is to a built-in."""
    if words[0] in settings.plugins:
        return None
    return {"checker": words[1:], "scheduler": words}.get(words[0])


def program_words(words: list[str], settings: Settings) -> list[str]:
    if words[0] in settings.plugins:
        return [*settings.plugins[words[0]], *words[1:]]
    return words if "/" in words[0] else [*settings.default_plugin, *words]


def refuse_unless_successful(tasks: list[Task]) -> list[Json]:
    """Returns the records of the tasks that a built-in has waited for. Raises a Failure if one did not succeed."""
    for task in tasks:
        if task.status != Status.SUCCESS:
            raise Failure(ErrorType.COMMAND, task.ending)
    return [task.record() for task in tasks]
