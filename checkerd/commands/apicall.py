"""Finds the program that an `apicall` names."""

from checkerd.base.status import Status
from checkerd.config.settings import Settings
from checkerd.language.failures import ErrorType, Failure
from checkerd.language.values import Json
from checkerd.store.task import Task


def built_in_words(words: list[str], settings: Settings) -> list[str] | None:
    """The arguments for `checker`, if the call is to a built-in."""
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
