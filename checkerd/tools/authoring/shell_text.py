"""Parses enough shell to tell which words are code, and which variables become a program's arguments."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile

_SHELLS = frozenset(("sh", "bash", "rbash", "dash", "ash", "ksh", "mksh", "zsh", "csh", "tcsh", "fish"))
_TAKES_A_VALUE = re.compile(r"[-+][a-zA-Z]*[oO][a-zA-Z]*|--rcfile|--init-file")
_COMMAND_OPTION = re.compile(r"-[a-zA-Z]*c[a-zA-Z]*|--command")
_SSH_TAKES_A_VALUE = re.compile(r"-[46AaCfGgKkMNnqsTtVvXxYy]*[BbcDEeFIiJLlmOoPpQRSWw]")
_FLOCK_TAKES_A_VALUE = re.compile(r"-[a-zA-Z]*[wE]|--timeout|--wait|--conflict-exit-code")
# With their options that take a value.
_LAUNCHERS = {
    **dict.fromkeys(("sudo", "doas", "runuser"), re.compile(r"-[a-zA-Z]*[ugCD]|--user|--group")),
    **dict.fromkeys(("nice", "ionice", "nohup", "setsid"), re.compile(r"-[cn]|--adjustment|--class|--classdata")),
    "env": re.compile(r"-[uC]|--unset|--chdir"),
    "timeout": re.compile(r"-[ks]|--kill-after|--signal"),
    "sshpass": re.compile(r"-[fdpP]"),
    "flock": _FLOCK_TAKES_A_VALUE,
}

_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-?[ \t]*['"\\]?(\w+)['"]?(.*\n)(?:.*\n)*?\t*\1$""", re.MULTILINE)
_BACKTICKS = re.compile(r"(?<!\\)`([^`]*)`")
_INNERMOST = re.compile(r"[$<>=]\(([^()]*)\)")
_TOKEN = re.compile(
    r"""#.*|(?:[0-9]*[<>]+&?[ \t]*)?(?:'[^']*'|"(?:[^"\\]|\\[\s\S])*"|\\[\s\S]|[^\s'"\\;&|()<>])+|[;&|()\n]"""
)
_EXPANSION = re.compile(r"""\\.|\$\{?(\w+)(?!\w|:?\+)""")
_QUOTED = re.compile(r"""("(?:[^"\\]|\\[\s\S])*"|\\.)|'[^']*'""")
_NO_ARGUMENT = re.compile(r"#|[0-9]*[<>]|\\\n\Z")
_BEFORE_THE_PROGRAM = re.compile(r"(?:\w+\+?=[\s\S]*|if|then|elif|else|while|until|do|time|builtin|command|!|\{)\Z")
_TEST = re.compile(r"\[\[ .*? \]\]")
_FUNCTION = re.compile(r"([\w-]+)\s*\(\)|function\s+([\w-]+)")
# The shell does these itself, so their words are on no command line.
_BUILT_INS = frozenset(
    (":", "[", "case", "cd", "declare", "echo", "export", "for", "local", "printf", "read", "readonly", "set", "test")
)


def code_in(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yields each program of a command line that is given shell code with -c, and that code, after any launcher."""
    for number, word in enumerate(words):
        program = os.path.basename(word)
        if (find := _CODE_FINDERS.get(program)) and (code := find(iter(words[number + 1 :]))):
            yield program, code


def remote_code_in(words: Sequence[str]) -> str:
    """Returns the words that ssh joins for the far end's shell, or "" if the program is not ssh."""
    rest = iter(words)
    # As another program's argument, ssh is more often a service's name, or rsync's way to connect.
    if _launched_program(rest) != "ssh":
        return ""
    _host, first = _operand(rest, _SSH_TAKES_A_VALUE), _operand(rest, _SSH_TAKES_A_VALUE)
    return " ".join([first, *rest])


def _launched_program(words: Iterator[str]) -> str:
    """Returns the first word that is no launcher, nor one's option or setting."""
    program = os.path.basename(next(words, ""))
    while takes_a_value := _LAUNCHERS.get(program):
        word = _operand(words, takes_a_value)
        if program in ("timeout", "flock"):  # that was its duration or file
            word = next(words, "")
        while "=" in word:
            word = next(words, "")
        program = os.path.basename(word)
    return program


def _operand(words: Iterator[str], takes_a_value: re.Pattern[str]) -> str:
    """Returns the first word past the options."""
    for word in words:
        if not word.startswith("-"):
            return word
        if takes_a_value.fullmatch(word):
            next(words, "")
    return ""


def _code_of_flock(words: Iterator[str]) -> str:
    _operand(words, _FLOCK_TAKES_A_VALUE)
    return next(words, "") if next(words, "") in ("-c", "--command") else ""


def _code_of_shell(words: Iterator[str]) -> str:
    """Returns the first word after the options, if they have -c. Those after it are $0, $1 and so on."""
    has_code = False
    for word in words:
        if not word.startswith(("-", "+")):
            return word if has_code else ""
        has_code |= _COMMAND_OPTION.fullmatch(word) is not None
        if _TAKES_A_VALUE.fullmatch(word):
            next(words, "")
    return ""


def _code_of_su(words: Iterator[str]) -> str:
    for word in words:
        if word in ("-u", "--user"):  # runuser then starts the program itself
            break
        if word.startswith("--command="):
            return word
        if _COMMAND_OPTION.fullmatch(word):
            return next(words, "")
    return ""


_CODE_FINDERS = dict.fromkeys(_SHELLS, _code_of_shell) | {
    "su": _code_of_su,
    "runuser": _code_of_su,
    "flock": _code_of_flock,
}


def variables_in_arguments(script: str) -> set[str]:
    """Returns the variables that the script expands into the arguments of a program that it starts."""
    own = _BUILT_INS | {name for names in _FUNCTION.findall(script) for name in names}
    found = set()
    for command in _simple_commands(script):
        words = list(dropwhile(_BEFORE_THE_PROGRAM.match, command))
        for word in words[1:] if words and words[0] not in own else ():
            found.update(_expanded_in(word))
    return found


def _expanded_in(word: str) -> list[str]:
    return list(filter(None, _EXPANSION.findall(_QUOTED.sub(lambda quoted: quoted[1] or "", word))))


def _substituted(substitution: re.Match[str]) -> str:
    """Returns a word with each variable that `$(…)` may print: any that it is given, except as an environment."""
    words = dropwhile(_BEFORE_THE_PROGRAM.match, _TOKEN.findall(substitution[1]))
    names = [name for word in words for name in _expanded_in(word)] if substitution[0][0] == "$" else []
    return "=" + "".join(f"${{{name}}}" for name in names)


def _simple_commands(script: str) -> Iterator[list[str]]:
    script, inner = _TEST.sub("test", _HERE_DOCUMENT.sub(r"\2", script)), []
    script = _BACKTICKS.sub(r"$(\1)", script)
    while substitutions := _INNERMOST.findall(script):
        inner += substitutions
        script = _INNERMOST.sub(_substituted, script)
    for text in (script, *inner):
        words: list[str] = []
        for token in (*_TOKEN.findall(text), ";"):
            if token in ";&|()\n":
                yield words
                words = []
            elif not _NO_ARGUMENT.match(token):
                words.append(token)
