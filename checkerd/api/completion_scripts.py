"""Provides each shell's side of completion. click's scripts neither quote what they insert nor keep `NAME=` open.

A script sends the line up to the cursor. It gets back a line for each candidate, in that shell's own form,
under a first line that says how to insert them: `word`, `part` (of a word, so no space follows), `file` or `dir`.
"""

import os
import re

from click.shell_completion import ShellComplete, split_arg_string

from checkerd.api.grammar import checker

_BASH = r"""# Completion of checker, for bash.
_checker() {
    local -a answer
    mapfile -t answer < <(COMP_WORDBREAKS=$COMP_WORDBREAKS \
        command checker completion bash --line="${COMP_LINE:0:COMP_POINT}" 2>/dev/null </dev/null)
    COMPREPLY=("${answer[@]:1}")
    case ${answer[0]-} in
        part) compopt -o nospace ;;
        file) compopt -o default ;;
        dir) compopt -o dirnames ;;
    esac
}
complete -F _checker checker
"""

_ZSH = r"""#compdef checker
_checker() {
    local -a answer ending
    answer=("${(@f)$(command checker completion zsh --line="${(j: :)words[1,CURRENT]}" 2>/dev/null </dev/null)}")
    case $answer[1] in
        file | dir)
            compset -P 1 '--[^=]#='
            if [[ $answer[1] == dir ]]; then _files -/; else _files; fi
            return ;;
        part) ending=(-S '') ;;
    esac
    shift answer
    _describe -V checker answer "${ending[@]}"
}
if [[ $funcstack[1] == _checker ]]; then _checker "$@"; else compdef _checker checker; fi
"""

_FISH = r"""# Completion of checker, for fish.
function __checker_candidates
    set -l typed (commandline -ct)
    set -l words (commandline -opc | string escape)
    set -l answer (command checker completion fish --line="$words $typed" 2>/dev/null </dev/null)
    switch "$answer[1]"
        case file
            # A command that fish does not know gets file names, after --option= too.
            complete -C "__checker_unknown $typed"
        case dir
            complete -C "__checker_unknown $typed" | string match '*/'
        case word part
            string join \n -- $answer[2..]
    end
end
complete -c checker -f -k -a '(__checker_candidates)'
"""


class ShellCompletion(ShellComplete):
    def __init__(self, line: str) -> None:
        super().__init__(checker, {}, "checker", "")
        self._line = line

    def complete(self) -> str:
        *words, typed = _words_of(self._line)
        # A bare --json takes no value, so what follows it is the next argument.
        if words[-1:] == ["--json"]:
            words.pop()
        words = [os.path.expanduser(word) for word in words[1:]]
        items = [item for item in self.get_completions(words, typed) if item.value.isprintable()]
        if items and items[0].type != "plain":
            return items[0].type
        option = "".join(re.findall(r"^-[^=]*=", typed))
        lines = [self._entry(option + item.value, _one_line(item.help or "")) for item in items]
        return "\n".join(["part" if any(item.value.endswith(("=", "/")) for item in items) else "word", *lines])

    def _entry(self, word: str, description: str) -> str:
        raise NotImplementedError


class Fish(ShellCompletion):
    source_template = _FISH

    def _entry(self, word: str, description: str) -> str:
        return f"{word}\t{description}"


class Zsh(ShellCompletion):
    source_template = _ZSH

    def _entry(self, word: str, description: str) -> str:
        return re.sub(r"[\\:]", r"\\\g<0>", word) + (description and f":{description}")


class Bash(ShellCompletion):
    """Quotes for bash, which puts a candidate in place of what follows an open quote or the last word break."""

    source_template = _BASH

    def __init__(self, line: str) -> None:
        super().__init__(line)
        breaks, start, self._quote = os.environ.get("COMP_WORDBREAKS", " =:"), 0, ""
        for piece in re.finditer(r"""\\.?|'[^']*'|"(?:[^"\\]|\\.)*"|.""", line, re.DOTALL):
            if piece[0] in ("'", '"'):
                start, self._quote = piece.end(), piece[0]
                break
            if len(piece[0]) == 1 and piece[0] in breaks:
                start = piece.start() if piece[0] == "@" else piece.end()
        self._kept = len(_words_of(line[:start])[-1])

    def _entry(self, word: str, description: str) -> str:
        rest = word[self._kept :]
        if not self._quote:
            return re.sub(r"[^\w@%+=:,./-]", r"\\\g<0>", rest)
        if self._quote == "'":
            rest = rest.replace("'", r"'\''")
        else:
            rest = re.sub(r'[\\"$`]', r"\\\g<0>", rest).replace("!", r'"\!"')
        # Bash closes the quote itself, unless the text ends in one.
        return rest + self._quote * rest.endswith(self._quote)


SHELLS: dict[str, type[ShellCompletion]] = {"bash": Bash, "zsh": Zsh, "fish": Fish}


def _words_of(line: str) -> list[str]:
    """Splits the line into words. The last is the one under the cursor, and may be empty."""
    *words, last = split_arg_string(f"{line}\0")
    return [*words, last.removesuffix("\0").removesuffix("\\")]


def _one_line(text: str) -> str:
    return "".join(filter(str.isprintable, " ".join(text.split())))
