"""Variable declarations, and the values that a run starts with."""

import re
from collections.abc import Mapping
from typing import Annotated

from msgspec import UNSET
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from checkerd.errors import Refused, suggestion
from checkerd.language import shapes
from checkerd.language.document import Document, Rejected, is_null
from checkerd.language.reader import Reader
from checkerd.language.shapes import NULL_IS_A_VALUE, Section
from checkerd.language.values import ANY, Json, ValueType, kind_of

_NAME = re.compile(r"(?![0-9]+\Z)\w[\w-]*")


def _unread(document: Document, node: Node) -> Node:
    return node


class Variable(Section, frozen=True, kw_only=True):
    type: Annotated[ValueType, shapes.parsed(ValueType.parse), NULL_IS_A_VALUE] = ANY
    default: Annotated[Json, _unread, NULL_IS_A_VALUE] = UNSET
    visibility: Annotated[str, shapes.one_of("visibility", ("private", "public"))] = "private"
    description: Annotated[str | None, shapes.text] = None

    @property
    def is_public(self) -> bool:
        return self.visibility == "public"


def declare_variables(reader: Reader, node: Node) -> dict[str, Variable]:
    """Reads a `vars` section and makes its names known to the templates read after it."""
    declared = {}
    for name, (key, declaration) in reader.pairs(node).items():
        if not _NAME.fullmatch(name):
            reader.note(key, f"'{name}' cannot name a variable; use letters, digits, _ and -")
            continue
        # Known even if it is faulty, so that its uses are not reported as well.
        reader.variables[name] = ANY
        try:
            declared[name] = _read_variable(reader, name, declaration)
        except Rejected:
            continue
        reader.variables[name] = declared[name].type
    return declared


def _read_variable(reader: Reader, name: str, node: Node) -> Variable:
    if (
        isinstance(node, MappingNode)
        and (words := reader.keywords(node, None))
        and not any(map(_is_nearly_a_key, words))
    ):
        reader.reject(node, f"a mapping declares the variable; for an object write {name}: {{default: {{…}}}}")
    keys: dict[str, Json] = Variable.read_keys(reader, node) if isinstance(node, MappingNode) else {"default": node}
    if default := keys.get("default"):
        if "type" not in keys:
            keys["default"] = value = reader.data(default)
            keys["type"] = ANY if value is None else ValueType(kind_of(value))
        else:
            keys["default"] = read_typed(reader, default, keys["type"], name)
    return Variable(**keys)


def _is_nearly_a_key(word: str) -> bool:
    return word in Variable.__struct_fields__ or suggestion(word, Variable.__struct_fields__).endswith("?")


def read_typed(document: Document, node: Node, wanted: ValueType, variable: str) -> Json:
    try:
        return wanted.convert(_spelt_for(document, node, wanted), variable)
    except ValueError as error:
        document.reject(node, f"{error}; change the value or the type")


def _spelt_for(document: Document, node: Node, wanted: ValueType) -> Json:
    """A scalar is converted from its spelling, so that 1.10 stays 1.10 as text."""
    if isinstance(node, SequenceNode) and wanted.element:
        return [_spelt_for(document, item, wanted.element) for item in document.items(node)]
    if isinstance(node, ScalarNode) and wanted.kind != "any" and not is_null(node):
        return document.text(node)
    return document.data(node)


def public_values(
    declared: Mapping[str, Variable], given: Mapping[str, Json], advice: str = "set it with --var NAME=VALUE"
) -> dict[str, Json]:
    """The value of every public variable. Refuses what may not be set, or must be and is not."""
    values, problems = {}, []
    for name in given:
        if name not in declared:
            public = [other for other, variable in declared.items() if variable.is_public]
            problems.append(f"unknown variable '{name}'{suggestion(name, public) or '; it takes no public variables'}")
        elif not declared[name].is_public:
            problems.append(f"variable '{name}' is private; give it 'visibility: public' to set it from outside")
    for name, variable in declared.items():
        if not variable.is_public:
            continue
        if name in given:
            try:
                values[name] = variable.type.convert(given[name], name)
            except ValueError as error:
                problems.append(str(error))
        elif variable.default is UNSET:
            problems.append(f"variable '{name}' ({variable.type}) is required; {advice.replace('NAME', name)}")
        else:
            values[name] = variable.default
    if problems:
        raise Refused("\n".join(problems))
    return values


def default_values(declared: Mapping[str, Variable]) -> dict[str, Json]:
    return {name: variable.default for name, variable in declared.items() if variable.default is not UNSET}
