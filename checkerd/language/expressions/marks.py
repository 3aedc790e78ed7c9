"""Puts marks in place of templates, so that the text around them can be parsed once, before any value is known.

A value is put in only after parsing, which is why it can never be read as code.
"""

import json
import re
from collections.abc import Callable

from checkerd.language.values import Json, map_scalars

# Unicode reserves these noncharacters for a program's own use.
_TEXT, _VALUE, _END = "\ufdd0", "\ufdd1", "\ufdd2"
_TEXT_MARK = re.compile(f"{_TEXT}([0-9]+){_END}")
_ANY_MARK = re.compile(f"[{_TEXT}{_VALUE}{_END}]")
_FIRST_NUMBER_MARK = 10**30
LIKE_A_NUMBER_MARK = re.compile(r"\b[0-9]{31,}\b")


def text_mark(index: int) -> str:
    """Returns the mark for a template's text, inside a string."""
    return f"{_TEXT}{index}{_END}"


def value_mark(index: int) -> str:
    """Returns a whole string that stands for a template's value, with its type."""
    return f"{_VALUE}{index}"


def number_mark(index: int) -> int:
    """Returns the mark for a template where JMESPath allows only an integer."""
    return _FIRST_NUMBER_MARK + index


def marked_number(number: int | None) -> int | None:
    return number - _FIRST_NUMBER_MARK if number is not None and number >= _FIRST_NUMBER_MARK else None


def is_value_mark(text: str) -> bool:
    return text.startswith(_VALUE)


def is_mark(token: Json) -> bool:
    return marked_number(token) is not None if isinstance(token, int) else has_marks(token)


def has_marks(value: Json) -> bool:
    return _ANY_MARK.search(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)) is not None


def split_marks(text: str) -> list[str | int]:
    """Returns the plain pieces, and the indexes of the templates between them."""
    return [int(piece) if odd % 2 else piece for odd, piece in enumerate(_TEXT_MARK.split(text)) if piece]


def fill(value: Json, lookup: Callable[[int], Json], text_of: Callable[[int], str]) -> Json:
    """Returns the value with each mark replaced, by a template's value or inside a string by its text."""

    def fill_scalar(scalar: Json) -> Json:
        if not isinstance(scalar, str):
            return scalar
        if is_value_mark(scalar):
            return lookup(int(scalar[1:]))
        return _TEXT_MARK.sub(lambda mark: text_of(int(mark[1])), scalar)

    return map_scalars(value, fill_scalar)
