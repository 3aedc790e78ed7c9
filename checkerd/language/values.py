"""Types, compares, prints and converts JSON values. A value is never changed in place."""

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from itertools import chain
from typing import Any, TypeAlias

import msgspec

from checkerd.language.scalars import read_boolean, read_number

Json: TypeAlias = Any

MAX_NESTING = 100
MAX_VALUES = 5_000_000
# What `to_json` can raise, as it does for an integer of thousands of digits.
ENCODING_ERRORS = (ValueError, TypeError, OverflowError, RecursionError)


class PlainOutput(str):
    """Marks text that a command printed, so that a filter which reads a field or index of it fails."""


PlainOutput.__name__ = "str"  # JMESPath's functions tell types by name
_KINDS = {
    str: "string",
    PlainOutput: "string",
    int: "number",
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
    type(None): "null",
}
_ONE_KIND_OF_BRACKET = bytes.maketrans(b"{}", b"[]")
_OTHER_BYTES = bytes(set(range(256)) - set(b'[]{}"'))
_OTHER_BYTES_THAN_COMMAS = _OTHER_BYTES.replace(b",", b"")
_SLICE = 1 << 20
_ENCODER = msgspec.json.Encoder(enc_hook=str.__str__)  # which takes a PlainOutput and nothing else
TYPE_NAMES = ("string", "number", "boolean", "array", "object", "null", "any")
# A run masks its secrets here, since one that has been cut in two could no longer be found.
BEFORE_SHORTENING: ContextVar[Callable[[str], str]] = ContextVar("before_shortening", default=str)


class TooManyValues(ValueError):
    def __init__(self) -> None:
        super().__init__(f"it has over {MAX_VALUES} values or lines")


def kind_of(value: Json) -> str:
    return _KINDS[type(value)]


def to_json(value: Json) -> str:
    return _ENCODER.encode(value).decode()


def from_json(text: str) -> Json:
    """Returns the value. Raises ValueError for text that is not JSON, or is too large or too deep."""
    refuse_too_many_values(text)
    try:
        value = msgspec.json.decode(text)
        if len(text) > MAX_NESTING and _is_text_too_deep(text):
            raise RecursionError
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from None
    except RecursionError:
        raise ValueError(f"it is nested over {MAX_NESTING} deep") from None
    return value


def refuse_too_many_values(text: str) -> None:
    """Raises TooManyValues before JSON is parsed, since a value can take thirty times the memory of its text."""
    if len(text) > MAX_VALUES and sum(map(text.count, ",[{")) > MAX_VALUES:
        marks = _outside_strings(text, _OTHER_BYTES_THAN_COMMAS)
        if marks.count(b",") + marks.count(b"[") > MAX_VALUES:
            raise TooManyValues


def _outside_strings(text: str, dropped: bytes) -> bytes:
    marks = text.encode().replace(b"\\\\", b"").replace(b'\\"', b"").translate(_ONE_KIND_OF_BRACKET, dropped)
    marks, kept, is_in_string = marks.replace(b'""', b""), [], 0
    for start in range(0, len(marks), _SLICE):  # splitting it whole could take more memory than parsing it
        pieces = marks[start : start + _SLICE].split(b'"')
        kept.append(b"".join(pieces[is_in_string::2]))
        is_in_string = (is_in_string + len(pieces) - 1) % 2
    return b"".join(kept)


def _is_text_too_deep(text: str) -> bool:
    """Returns whether valid JSON is nested too deep, far more quickly than a walk through its values."""
    brackets = _outside_strings(text, _OTHER_BYTES)
    return all(brackets := brackets.replace(b"[]", b"") for _ in range(MAX_NESTING))  # each round peels off a level


def is_too_deep(value: Json) -> bool:
    level = [value] if isinstance(value, list | dict) else []
    for _ in range(MAX_NESTING):
        members = chain.from_iterable(each.values() if type(each) is dict else each for each in level)
        if not (level := [member for member in members if type(member) in (list, dict)]):
            return False
    return True


def map_scalars(value: Json, change: Callable[[Json], Json]) -> Json:
    """Returns a copy with `change` applied to each key, and to all that is neither an array nor an object."""
    if isinstance(value, list):
        return [map_scalars(item, change) for item in value]
    if isinstance(value, dict):
        return {to_text(change(key)): map_scalars(item, change) for key, item in value.items()}
    return change(value)


def to_text(value: Json) -> str:
    return value if isinstance(value, str) else to_json(value)


def shorten(text: str, limit: int = 200) -> str:
    if len(text) > limit:
        text = BEFORE_SHORTENING.get()(text)
    return text if len(text) <= limit else text[:limit] + "…"


def brief(value: Json) -> str:
    """Returns the value as an error message quotes it."""
    return shorten(to_json(value))


def identity(value: Json) -> Hashable:
    """Returns a key that is equal for equal JSON values: 1 is 1.0, and true is not 1."""
    if isinstance(value, list):
        return tuple(map(identity, value))
    if isinstance(value, dict):
        return frozenset((key, identity(item)) for key, item in value.items())
    return (bool, value) if isinstance(value, bool) else value


def equal(left: Json, right: Json) -> bool:
    return bool(left == right and (type(left) is str or identity(left) == identity(right)))


class ValueType(msgspec.Struct, frozen=True):
    """Holds a variable's declared type."""

    kind: str
    element: "ValueType | None" = None

    @classmethod
    def parse(cls, text: str) -> "ValueType":
        name = text.replace(" ", "").lower()
        if name.startswith("array[") and name.endswith("]") and name.count("[") < MAX_NESTING:
            return cls("array", cls.parse(name[6:-1]))
        if name not in TYPE_NAMES:
            raise ValueError(f"unknown type '{text}'; write {', '.join(TYPE_NAMES)} or array[TYPE]")
        return cls(name)

    def __str__(self) -> str:
        return f"array[{self.element}]" if self.element else self.kind

    def convert(self, value: Json, variable: str) -> Json:
        """Returns the value as this type. Raises ValueError, naming the variable."""
        if is_too_deep(value):
            raise ValueError(f"variable '{variable}' cannot hold a value that is nested over {MAX_NESTING} deep")
        try:
            return self._convert(value)
        except ValueError:
            raise ValueError(f"variable '{variable}' is of type {self} and cannot hold {brief(value)}") from None

    def _convert(self, value: Json) -> Json:
        if self.kind == "any":
            return value
        if isinstance(value, str):
            value = _FROM_TEXT[self.kind](value) if self.kind in _FROM_TEXT else value
        elif self.kind == "string" and isinstance(value, int | float):
            value = to_json(value)
        if kind_of(value) != self.kind:
            raise ValueError
        return [self.element._convert(item) for item in value] if self.element else value


ANY = ValueType("any")
_FROM_TEXT = {"number": read_number, "boolean": read_boolean, "array": from_json, "object": from_json}
