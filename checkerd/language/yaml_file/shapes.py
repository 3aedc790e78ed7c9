"""Defines shapes, which read a YAML node into a value, and sections, which declare a shape for each key."""

from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any, Self, TypeVar, get_type_hints

import msgspec
from yaml import MappingNode, Node

from checkerd.base.errors import suggestion
from checkerd.language.scalars import SIZE_PATTERN, read_boolean, read_duration, read_number, read_size
from checkerd.language.yaml_file.document import Document, Rejected, is_null, keyword
from checkerd.language.yaml_file.forms import (
    BOOLEAN,
    DURATION,
    TEXT,
    Choice,
    Either,
    Form,
    ListOf,
    MapOf,
    Number,
    Text,
    takes,
)

T = TypeVar("T")
Shape = Callable[[Any, Node], T]

# Marks a key for which `null` is a value. For the others it means that the key is absent.
NULL_IS_A_VALUE = object()


@takes(TEXT)
def text(document: Document, node: Node) -> str:
    return document.text(node)


def parsed(parse: Callable[[str], T], form: Form = TEXT) -> Shape[T]:
    """Returns a shape for text that `parse` reads, or refuses with a ValueError."""

    @takes(form)
    def read(document: Document, node: Node) -> T:
        try:
            return parse(document.text(node))
        except ValueError as error:
            document.reject(node, str(error))

    return read


def _boolean(spelling: str) -> bool:
    if (value := read_boolean(spelling)) is None:
        raise ValueError(f"'{spelling}' is not a boolean; write true or false")
    return value


def number(what: str, advice: str, form: Number, is_allowed: Callable[[float], bool]) -> Shape[float]:
    def read(spelling: str) -> float:
        if (value := read_number(spelling)) is None or not is_allowed(value):
            raise ValueError(f"'{spelling}' is not {what}; write {advice}")
        return int(value) if form.is_whole else value

    return parsed(read, form)


def _time_limit(spelling: str) -> float | None:
    return None if spelling.lower() == "none" else read_duration(spelling) or None


boolean = parsed(_boolean, BOOLEAN)
count = number(
    "a count", "a whole number from 1 up", Number(least=1, is_whole=True), lambda n: 1 <= n <= 10**15 and n == int(n)
)
amount = number("an amount", "a number above 0", Number(above=0), lambda n: n > 0)
duration = parsed(read_duration, DURATION)
time_limit = parsed(_time_limit, Either((DURATION, Choice(("none",)))))
size = parsed(read_size, Either((Number(least=0), Text(SIZE_PATTERN, "a size such as 100MiB"))))


def whole_number(what: str, least: int, most: int) -> Shape[float]:
    advice, form = f"a whole number from {least} to {most}", Number(least, most, is_whole=True)
    return number(what, advice, form, lambda n: isinstance(n, int) and least <= n <= most)


def one_of(what: str, choices: Collection[str]) -> Shape[str]:
    by_keyword = {keyword(choice): choice for choice in choices}

    def choose(spelling: str) -> str:
        if (choice := by_keyword.get(keyword(spelling.strip()))) is None:
            raise ValueError(f"unknown {what} '{spelling}'{suggestion(spelling, choices)}")
        return choice

    return parsed(choose, Choice(tuple(choices)))


def list_of(shape: Shape[T]) -> Shape[tuple[T, ...]]:
    @takes(ListOf(shape))
    def read(document: Document, node: Node) -> tuple[T, ...]:
        entries = [(index, shape, item) for index, item in enumerate(document.items(node))]
        return tuple(_read_all(document, entries).values())

    return read


def map_of(shape: Shape[T], problem_with_name: Callable[[str], str | None] | None = None) -> Shape[dict[str, T]]:
    @takes(MapOf(shape))
    def read(document: Document, node: Node) -> dict[str, T]:
        pairs = document.pairs(node).items()
        if problem_with_name:
            for name, (key, _) in pairs:
                if problem := problem_with_name(name):
                    document.note(key, problem)
        return _read_all(document, [(name, shape, value) for name, (_, value) in pairs])

    return read


def _read_all(document: Document, entries: list[tuple[Any, Shape[T], Node]]) -> dict[Any, T]:
    """Reads every entry, going on past a bad one so that all problems are reported together."""
    values = {}
    for key, shape, node in entries:
        try:
            values[key] = shape(document, node)
        except Rejected:
            continue
    if len(values) < len(entries):
        raise Rejected
    return values


class Section(msgspec.Struct, frozen=True, kw_only=True):
    """Reads a mapping with fixed keys. The field `on_error: Annotated[T, shape]` is the key `on-error`.

    A docstring under the field describes the key in the schema.
    """

    @classmethod
    def read(cls, document: Any, node: Node) -> Self:
        section = cls(**cls.read_keys(document, node))
        if problem := section.conflict(document):
            document.reject(node, problem)
        return section

    def conflict(self, document: Any) -> str | None:
        """Returns what is wrong with the keys taken together, if anything."""
        return None

    @classmethod
    def read_keys(cls, document: Document, node: Node) -> dict[str, Any]:
        return cls.read_nodes(document, node, cls.nodes(document, node))

    @classmethod
    def nodes(cls, document: Document, node: Node) -> dict[str, Node]:
        keys = keys_of(cls)
        given = document.keywords(node, keys)
        return {word: value for word, value in given.items() if keys[word].keeps_null or not is_null(value)}

    @classmethod
    def read_nodes(cls, document: Document, node: Node, given: Mapping[str, Node]) -> dict[str, Any]:
        keys = keys_of(cls)
        missing = [word for word in required_keys(cls) if word not in given]
        for word in missing:
            document.note(node, f"'{word}' is missing; add it")
        values = _read_all(document, [(keys[word].field, keys[word].shape, value) for word, value in given.items()])
        if missing:
            raise Rejected
        return values


S = TypeVar("S", bound=Section)


def section_or_key(section: type[S], key: str) -> Shape[S]:
    """Returns a shape that reads the section's mapping, or else the value of that one key."""
    short = keys_of(section)[key]

    @takes(section.read, short.shape)
    def read(document: Document, node: Node) -> S:
        if isinstance(node, MappingNode):
            return section.read(document, node)
        return section(**{short.field: short.shape(document, node)})

    return read


class SectionKey(msgspec.Struct):
    field: str
    shape: Shape[Any]
    keeps_null: bool


@cache
def keys_of(section: type) -> dict[str, SectionKey]:
    return {
        keyword(field.rstrip("_")): SectionKey(field, hint.__metadata__[0], NULL_IS_A_VALUE in hint.__metadata__)
        for field, hint in get_type_hints(section, include_extras=True).items()
        if hasattr(hint, "__metadata__")
    }


@cache
def required_keys(section: type) -> list[str]:
    words = [keyword(field.name) for field in msgspec.structs.fields(section) if field.required]
    return [word for word in words if word in keys_of(section)]
