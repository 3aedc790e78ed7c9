"""Fills in text and data that have templates in them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol

from checkerd.language.expressions.expression import Expression
from checkerd.language.expressions.scope import Scope
from checkerd.language.failures import ErrorType, Failure
from checkerd.language.values import Json, map_scalars, to_text


class Renderable(Protocol):
    @property
    def expressions(self) -> Sequence[Expression]: ...

    def render(self, scope: Scope) -> Json: ...


class Template:
    """Holds a string as plain pieces and `{{ … }}`."""

    __slots__ = ("expressions", "parts")

    def __init__(self, parts: Sequence[str | Expression]) -> None:
        self.parts = tuple(parts)
        self.expressions = tuple([part for part in parts if not isinstance(part, str)])

    def render(self, scope: Scope) -> Json:
        """Returns the value with its type if the string is exactly one template, else text."""
        if len(self.parts) == 1 and self.expressions:
            return self.expressions[0].value(scope)
        return self.text(scope)

    def strict_value(self, scope: Scope) -> Json:
        """Returns what `render` does, but refuses to join null into text."""
        return self.render(scope) if len(self.parts) == 1 else self.strict_text(scope)

    def text(self, scope: Scope) -> str:
        return "".join([part if isinstance(part, str) else to_text(part.value(scope)) for part in self.parts])

    def strict_text(self, scope: Scope) -> str:
        """Returns the text for a part of a command, where null must not become the word "null"."""
        return "".join([part if isinstance(part, str) else part.strict_text(scope) for part in self.parts])


class CheckedTemplate:
    """Holds text that `parse` reads once it is filled in, or refuses with a ValueError."""

    __slots__ = ("_parse", "expressions", "template")

    def __init__(self, template: Template, parse: Callable[[str], Json]) -> None:
        self._parse = parse
        self.template = template
        self.expressions = template.expressions

    def render(self, scope: Scope) -> Json:
        text = self.template.strict_text(scope)
        try:
            return self._parse(text)
        except ValueError as error:
            if scope.unknown and "{{" in text:
                return text
            raise Failure(ErrorType.TEMPLATE, str(error)) from None


class DataTemplate:
    """Holds a JSON value whose strings, at any depth, may be templates."""

    __slots__ = ("_data", "expressions")

    def __init__(self, data: Json) -> None:
        self._data = data
        self.expressions = tuple(_expressions_in(data))

    def render(self, scope: Scope) -> Json:
        return self._filled(Template.render, scope) if self.expressions else self._data

    def strict_value(self, scope: Scope) -> Json:
        """Returns what `render` does, but refuses to join null into text."""
        return self._filled(Template.strict_value, scope)

    def strict_text(self, scope: Scope) -> str:
        """Returns the value as JSON, where null is allowed."""
        return to_text(self.strict_value(scope))

    def _filled(self, fill: Callable[[Template, Scope], Json], scope: Scope) -> Json:
        return map_scalars(self._data, lambda each: fill(each, scope) if isinstance(each, Template) else each)


def expressions_of(templates: Iterable[Renderable | None]) -> list[Expression]:
    return [expression for template in templates if template for expression in template.expressions]


def unpackings_of(templates: Iterable[Renderable | None]) -> list[Expression]:
    return [each for template in templates if template for part in template.expressions for each in part.unpackings]


def variables_read(templates: Iterable[Renderable | None]) -> set[str]:
    return {name for template in templates if template for part in template.expressions for name in part.inputs}


def _expressions_in(data: Json) -> Iterator[Expression]:
    if isinstance(data, Template):
        yield from data.expressions
    elif isinstance(data, list | dict):
        for item in [*data, *data.values()] if isinstance(data, dict) else data:
            yield from _expressions_in(item)
