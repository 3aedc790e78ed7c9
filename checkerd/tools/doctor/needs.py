"""What a procedure needs of the host, as far as that can be read without running it."""

from collections.abc import Iterator
from typing import NamedTuple

from checkerd.commands.apicall import built_in_words, program_words
from checkerd.commands.shell import SHELL
from checkerd.config.settings import Settings
from checkerd.language.expressions.scope import Scope
from checkerd.language.expressions.template import Renderable
from checkerd.language.model import Command, Procedure
from checkerd.language.values import to_text
from checkerd.language.words import Words

# Stands for text with a template in it. No real name holds a NUL.
TEMPLATED = "\0"


class Need(NamedTuple):
    program: str
    user: str | None = None
    workdir: str | None = None
    search_path: str | None = None  # if the command sets PATH itself


def needs_of(procedure: Procedure, settings: Settings) -> Iterator[Need]:
    config = procedure.config
    for command in procedure.commands:
        user, workdir = command.user or config.user, command.workdir or config.workdir
        if command.ssh:
            # The program, the workdir and `env` are the other host's.
            yield Need("ssh", _plain(user))
            continue
        for program in _programs(command, settings):
            yield Need(program, _plain(user), _plain(workdir), _plain((config.env | command.env).get("PATH")))


def _programs(command: Command, settings: Settings) -> Iterator[str]:
    if command.shell:
        yield SHELL
    for words in command.apicall.items if command.apicall else ():
        assert isinstance(words, Words)
        if (first := words.program) is None:
            yield TEMPLATED
        elif built_in_words([first], settings) is None:
            yield program_words([first], settings)[0]


def _plain(template: Renderable | None) -> str | None:
    if template is None:
        return None
    return TEMPLATED if template.expressions else to_text(template.render(Scope({}, dict)))
