"""Describes what each shape accepts. `checker schema` is made from it."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import msgspec

from checkerd.language.scalars import BOOLEAN_PATTERN, DURATION_PATTERN

F = TypeVar("F", bound=Callable[..., Any])


class Text(msgspec.Struct, frozen=True):
    """Accepts text that matches the pattern in any letter case, or with no pattern any scalar."""

    pattern: str | None = None
    example: str = ""  # for an editor to show when the pattern does not match


class Choice(msgspec.Struct, frozen=True):
    values: tuple[str | bool | None, ...]


class Number(msgspec.Struct, frozen=True):
    """Accepts a number, or text that reads as one."""

    least: float | None = None
    most: float | None = None
    above: float | None = None
    is_whole: bool = False


class ListOf(msgspec.Struct, frozen=True):
    """Accepts a list, or one item alone."""

    item: "Form"


class MapOf(msgspec.Struct, frozen=True):
    value: "Form"


class Either(msgspec.Struct, frozen=True):
    options: tuple["Form", ...]


class Data(msgspec.Struct, frozen=True):
    """Accepts any JSON value."""

    takes_mapping: bool = True


# A shape stands for its own form, and a Section's method for that section.
Form: TypeAlias = Text | Choice | Number | ListOf | MapOf | Either | Data | Callable[..., Any]

TEXT = Text()
DATA = Data()
BOOLEAN = Either((Choice((True, False)), Text(BOOLEAN_PATTERN, "true or false")))
DURATION = Either((Number(least=0), Text(DURATION_PATTERN, "a duration such as 90s or 1h30m")))


def takes(*forms: Form) -> Callable[[F], F]:
    """Declares that a shape accepts any of these."""

    def declare(shape: F) -> F:
        vars(shape)["form"] = Either(forms)
        return shape

    return declare


def form_of(shape: Callable[..., Any]) -> Form:
    if not hasattr(shape, "form"):
        raise TypeError(f"the shape {shape.__qualname__} has no schema; say what it accepts with @takes")
    form: Form = shape.form
    return form
