"""Makes JSON Schema from the same sections and shapes that load a file."""

import ast
import inspect
import re
import sys
from functools import cache
from itertools import pairwise
from typing import Any

from checkerd.language.scalars import NUMBER_PATTERN
from checkerd.language.yaml_file.forms import Choice, Data, Either, Form, ListOf, MapOf, Number, Text, form_of
from checkerd.language.yaml_file.shapes import Section, keys_of, required_keys

Schema = dict[str, Any]

_SCALARS = ["string", "number", "boolean"]
_NULL = {"type": "null"}
# A pattern, so that editors do not offer it as a key.
_MERGE_KEY = {"^<<$": {"type": ["object", "array"]}}
_SOURCE = {
    "type": "object",
    "properties": {
        "from-file": {"description": "Take the value from this file.", "type": _SCALARS},
        "from-env": {"description": "Take the value from this environment variable.", "type": _SCALARS},
    },
    "patternProperties": {"^from_(file|env)$": {"type": _SCALARS}},
    "additionalProperties": False,
    "minProperties": 1,
    "maxProperties": 1,
}


def file_schema(name: str, section: type[Section], *also_required: str, has_sources: bool = False) -> Schema:
    """Returns a file's schema. With `has_sources`, any scalar may come from a file or the environment."""
    builder = _Builder(has_sources)
    root = builder.section(section, *also_required)
    root["patternProperties"]["^[xX][-_]"] = {}
    # Draft 7 is the one that editors know best.
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "description": name}
    return head | root | {"definitions": builder.definitions}


class _Builder:
    def __init__(self, has_sources: bool) -> None:
        self._has_sources = has_sources
        self.definitions: dict[str, Schema] = {"Source": _SOURCE} if has_sources else {}

    def section(self, section: type[Section], *also_required: str) -> Schema:
        required = [*required_keys(section), *also_required]
        properties = {}
        for word, key in keys_of(section).items():
            # A key with no value is an absent one.
            may_be_null = key.keeps_null or word not in required
            value = self._value(key.shape, may_be_null=may_be_null)
            properties[word] = {"description": _description_of(section, key.field)} | value
        underscored = {f"^{word.replace('-', '_')}$": value for word, value in properties.items() if "-" in word}
        schema: Schema = {
            "type": "object" if required else ["object", "null"],
            "properties": properties,
            "patternProperties": underscored | _MERGE_KEY,
            "additionalProperties": False,
        }
        if required:
            # What is merged in may bring them.
            schema |= {"if": {"required": ["<<"]}, "else": {"allOf": [_presence_of(word) for word in required]}}
        return schema

    def _value(self, form: Form, *, may_be_null: bool = False) -> Schema:
        return _any_of(self._options(form) + [_NULL] * may_be_null)

    def _options(self, form: Form) -> list[Schema]:
        options = self._written_options(form)
        # Where the shape takes a mapping of its own, a mapping is never read as a source.
        if self._has_sources and not any("$ref" in each or each.get("type") == "object" for each in options):
            options.append(_reference("Source"))
        return options

    def _written_options(self, form: Form) -> list[Schema]:
        match form:
            case Text(pattern, example):
                return [_text(pattern, example) if pattern else {"type": _SCALARS}]
            case Choice(values):
                return [{"enum": list(values)}]
            case Number(least, most, above, is_whole):
                limits = {"minimum": least, "maximum": most, "exclusiveMinimum": above}
                given = {name: limit for name, limit in limits.items() if limit is not None}
                return [{"type": "integer" if is_whole else "number", **given}, _text(NUMBER_PATTERN, "a number")]
            case Data(takes_mapping):
                return [{} if takes_mapping else {"type": [*_SCALARS, "array", "null"]}]
            case ListOf(item):
                return [*self._written_options(item), {"type": "array", "items": self._value(item)}]
            case MapOf(value):
                each = self._value(value, may_be_null=True)
                return [{"type": "object", "patternProperties": _MERGE_KEY, "additionalProperties": each}]
            case Either(forms):
                return [option for one in forms for option in self._written_options(one)]
        section = getattr(form, "__self__", None)
        if not (isinstance(section, type) and issubclass(section, Section)):
            return self._written_options(form_of(form))
        if section.__name__ not in self.definitions:
            self.definitions[section.__name__] = self.section(section)
        short_forms = self._written_options(form_of(form)) if hasattr(form, "form") else []
        return [_reference(section.__name__), *short_forms]


def _any_of(options: list[Schema]) -> Schema:
    if {} in options:
        return {}
    distinct = _folded([option for number, option in enumerate(options) if option not in options[:number]])
    # Draft 7 ignores whatever stands beside a reference, such as a description.
    return distinct[0] if len(distinct) == 1 and "$ref" not in distinct[0] else {"anyOf": distinct}


def _reference(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _presence_of(word: str) -> Schema:
    return _any_of([{"required": [spelling]} for spelling in (word, word.replace("-", "_"))])


def _text(pattern: str, example: str) -> Schema:
    return {"type": "string", "pattern": rf"^\s*(?:{_in_any_case(pattern)})\s*$", "patternErrorMessage": example}


def _folded(options: list[Schema]) -> list[Schema]:
    """Joins patterns, numbers and null into one option. Of several that fail, an editor explains the wrong one."""
    texts = [each for each in options if "pattern" in each]
    if not texts:
        return options
    others = [each for each in options if each.get("type") in ("number", "integer", "null")]
    folded = {key: value for each in others for key, value in each.items()} | {
        "type": ["string", *(each["type"] for each in others)],
        "pattern": "|".join(each["pattern"] for each in texts),
        "patternErrorMessage": f"Write {', or '.join(each['patternErrorMessage'] for each in texts)}.",
    }
    return [folded, *(each for each in options if each not in texts + others)]


def _in_any_case(pattern: str) -> str:
    """Returns a pattern that ignores case, for which JSON Schema has no flag."""

    def widen(piece: re.Match[str]) -> str:
        letters = piece["set"] or piece["letter"]
        return f"[{letters}{letters.upper()}]" if letters else piece[0]

    return re.sub(r"\\.|\[(?P<set>[a-z]+)]|\[[^]]*]|(?P<letter>[a-z])", widen, pattern)


def _description_of(section: type, field: str) -> str:
    owner = next(each for each in section.__mro__ if field in inspect.get_annotations(each))
    if not (text := _docstrings(owner.__module__).get((owner.__name__, field))):
        raise TypeError(f"the key {owner.__name__}.{field} has no description; put a docstring under it")
    return text


@cache
def _docstrings(module: str) -> dict[tuple[str, str], str]:
    """Returns the docstrings under fields, by class and field. Python drops them, so they are read from the source."""
    found = {}
    for section in ast.parse(inspect.getsource(sys.modules[module])).body:
        for pair in pairwise(section.body if isinstance(section, ast.ClassDef) else ()):
            match section, *pair:
                case ast.ClassDef(name), ast.AnnAssign(ast.Name(field)), ast.Expr(ast.Constant(str(text))):
                    found[name, field] = " ".join(text.split())
    return found
