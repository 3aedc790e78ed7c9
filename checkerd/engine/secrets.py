"""Finds and masks the texts that a run must not show."""

from collections.abc import Iterable, Iterator, Mapping

from checkerd.language.values import Json, map_scalars, to_json
from checkerd.language.variables import Variable
from checkerd.process.secret_masking import MASK, Masker, secret_lines


class Secrets:
    __slots__ = ("_masker", "lines")

    def __init__(self, lines: Iterable[str] = ()) -> None:
        self.lines = sorted(set(lines))
        self._masker = Masker(self.lines)

    def including(self, lines: Iterable[str]) -> "Secrets":
        return Secrets([*self.lines, *new]) if (new := set(lines).difference(self.lines)) else self

    def mask(self, text: str) -> str:
        return self._masker.mask(text) if self.lines else text

    def mask_value(self, value: Json) -> Json:
        return map_scalars(value, self._mask_scalar) if self.lines else value

    def _mask_scalar(self, value: Json) -> Json:
        if isinstance(value, str):
            return self.mask(value)
        return MASK if to_json(value) in self.lines else value

    def mask_variables(self, declared: Mapping[str, Variable], values: Mapping[str, Json]) -> dict[str, Json]:
        return {
            name: MASK if name in declared and declared[name].is_secret else self.mask_value(value)
            for name, value in values.items()
        }

    def found_in(self, value: Json) -> list[str]:
        return self._masker.found_in(to_json(value)) if self.lines else []


NO_SECRETS = Secrets()


def lines_of_secrets(declared: Mapping[str, Variable], values: Mapping[str, Json]) -> list[str]:
    secret = [values[name] for name, variable in declared.items() if variable.is_secret and name in values]
    return list(_lines_in(secret))


def _lines_in(value: Json) -> Iterator[str]:
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _lines_in(item)
    elif isinstance(value, str):
        yield from secret_lines(value)
    elif value is not None and not isinstance(value, bool):
        yield to_json(value)
