"""Warns of values that a command line shows to other users, or hands to a shell as code."""

from collections.abc import Iterator

from checkerd.commands.apicall import built_in_words, program_words
from checkerd.config.settings import Settings
from checkerd.language.expressions import marks
from checkerd.language.expressions.template import Template
from checkerd.language.model import Command, Procedure
from checkerd.language.script import Script
from checkerd.language.words import CommandLine
from checkerd.tools.authoring.lint_reader import KeyPath, LintWarning
from checkerd.tools.authoring.shell_text import code_in, remote_code_in, variables_in_arguments
from checkerd.tools.authoring.traversal import commands_of, names_read_in


def exposed_secrets(procedure: Procedure, settings: Settings) -> Iterator[LintWarning]:
    secrets = {name for name, variable in procedure.variables.items() if variable.is_secret}
    for key_path, command, entry in _programs(procedure, settings) if secrets else ():
        if isinstance(entry, CommandLine):
            for name in secrets & names_read_in(entry):
                yield _exposed(key_path, f"the secret '{name}'", "pass it through 'env' or 'stdin'")
        env = procedure.config.env | command.env
        is_script = isinstance(entry, Script)
        for name in {name for script in _scripts(entry, settings) for name in variables_in_arguments(script)}:
            for secret in secrets & (names_read_in(env[name]) if name in env else {name} if is_script else set()):
                what = f"the secret '{secret}'" + (f", as ${name}," if name != secret else "")
                yield _exposed(key_path, what, "let the program read it from its environment or stdin")


def _exposed(key_path: KeyPath, what: str, fix: str) -> LintWarning:
    return LintWarning(key_path, f"{what} is on a command line, where any user can see it with ps; {fix}")


def _scripts(entry: CommandLine | Script, settings: Settings) -> list[str]:
    if isinstance(entry, Script):
        return [entry.text]
    return [code for _, code in code_in(program_words(_marked(entry), settings))]


def templates_in_code(procedure: Procedure, settings: Settings) -> Iterator[LintWarning]:
    for key_path, _, entry in _programs(procedure, settings):
        if isinstance(entry, CommandLine) and entry.expressions:
            words = program_words(_marked(entry), settings)
            if marks.has_marks(remote_code_in(words)):
                yield LintWarning(
                    key_path,
                    "a template is in the command that ssh hands to the remote shell, so its value is run as shell "
                    "code; name the host with the key 'ssh', which keeps each word whole",
                )
                continue
            for program, code in code_in(words):
                if marks.has_marks(code):
                    yield LintWarning(
                        key_path,
                        f"a template is inside the script of '{program} -c', so its value is run as shell code; "
                        """use 'shell' and "$name", or pass the value after the script: sh -c '… "$1"' sh {{ name }}""",
                    )


def _programs(procedure: Procedure, settings: Settings) -> Iterator[tuple[KeyPath, Command, CommandLine | Script]]:
    """Yields each command line and script, except calls to the built-in `checker`, which start no process."""
    for key_path, command in commands_of(procedure):
        if not command.kind:
            continue
        for number, entry in enumerate(command.entries.items):
            if isinstance(entry, CommandLine) and built_in_words(_marked(entry), settings) is not None:
                continue
            if isinstance(entry, CommandLine | Script):
                yield (*key_path, command.kind, number), command, entry


def _marked(line: CommandLine) -> list[str]:
    return [word if isinstance(word, str) else _with_marks(word) for word in line.words]


def _with_marks(word: Template) -> str:
    """Returns the word with a mark for each value. A template that reads no variable, such as '{{', has none."""
    return "".join(part if isinstance(part, str) else marks.text_mark(0) * bool(part.reads) for part in word.parts)
