"""Splits the text of an `apicall` into words, before any value is put in."""

import re
import shlex
from collections.abc import Collection, Iterable, Iterator
from itertools import count

from checkerd.language.expressions import marks
from checkerd.language.expressions.expression import Expression
from checkerd.language.expressions.scanner import scan_text
from checkerd.language.expressions.scope import Scope
from checkerd.language.expressions.template import Template

# shlex forgets which words were quoted, and a quoted `|` or `;` is an ordinary argument.
_PIECE = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)|([^ \t\r\n'"\\]+)""", re.DOTALL)
_GAP = re.compile(r"(?:[ \t\r\n]|\\\n)+")
_ESCAPE_IN_QUOTES = re.compile(r'\\(?:\n|([$`"\\]))')
_SHELL_OPERATOR = re.compile(r"(?:\|\|?|&&?|;)\Z|[2&]?>")
_PLAIN_WORD = re.compile(r"[\w@%+=:,./-]+")


class CommandLine:
    """Holds a command line as words. Raises ValueError if it cannot be split."""

    __slots__ = ("expressions", "words")

    def __init__(self, text: str, variables: Collection[str]) -> None:
        template, numbers = Template(scan_text(text, variables)), count()
        marked = "".join(part if isinstance(part, str) else marks.text_mark(next(numbers)) for part in template.parts)
        self.expressions = template.expressions
        self.words = tuple(self._compile(word) if self.expressions else word for word in split_words(marked))
        if not self.words:
            raise ValueError("the command is empty; name a program")

    @property
    def program(self) -> str | None:
        """Returns the first word, or None if a template has a part in it."""
        return self.words[0] if isinstance(self.words[0], str) else None

    def render(self, scope: Scope) -> list[str]:
        return [word if isinstance(word, str) else word.strict_text(scope) for word in self.words]

    def _compile(self, word: str) -> str | Template:
        parts = [self.expressions[part] if isinstance(part, int) else part for part in marks.split_marks(word)]
        return Template(parts) if any(isinstance(part, Expression) for part in parts) else word


def split_words(text: str) -> Iterator[str]:
    position = 0
    while position < len(text):
        if gap := _GAP.match(text, position):
            position = gap.end()
            continue
        start, word = position, ""
        while piece := _PIECE.match(text, position):
            word += _unquote(piece)
            position = piece.end()
        if text[position : position + 1] in ("'", '"', "\\"):
            raise ValueError(f"the command has an unmatched {text[position]}; close it, or put a backslash before it")
        if operator := _SHELL_OPERATOR.match(text[start:position]):
            raise ValueError(
                f"'{operator[0]}' needs a shell, and apicall runs without one; use the key 'shell', or quote the word"
            )
        yield word


def join_words(words: Iterable[str]) -> str:
    """Joins words as a person would type them. shlex alone quotes every word with a letter outside ASCII."""
    return " ".join([word if _PLAIN_WORD.fullmatch(word) else shlex.quote(word) for word in words])


def _unquote(piece: re.Match[str]) -> str:
    if piece[2] is not None:
        return _ESCAPE_IN_QUOTES.sub(lambda escape: escape[1] or "", piece[2])
    return "" if piece[3] == "\n" else piece[1] or piece[3] or piece[4] or ""
