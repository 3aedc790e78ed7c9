"""Reads the declarations of variables, and checks the values that are given for them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from difflib import get_close_matches
from typing import Annotated, Literal, get_args

from msgspec import UNSET, structs
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from checkerd.base.errors import Refused, suggestion
from checkerd.language.reader import Reader
from checkerd.language.values import ANY, TYPE_NAMES, Json, ValueType, brief, equal, kind_of, to_text
from checkerd.language.yaml_file import shapes
from checkerd.language.yaml_file.document import Document, Rejected, is_null
from checkerd.language.yaml_file.forms import DATA, TEXT, Choice, Data, Either, MapOf, Text, takes
from checkerd.language.yaml_file.shapes import NULL_IS_A_VALUE, Section

Visibility = Literal["private", "public"]
_NAME = re.compile(r"(?![0-9]+\Z)\w[\w-]*")
_ARRAY_TYPE = Text(rf"(?:array *\[ *)+(?:{'|'.join(TYPE_NAMES)})(?: *\])+", "a type such as number or array[string]")
_TYPES = Either((Choice((*TYPE_NAMES, "array[string]")), _ARRAY_TYPE))


@takes(DATA)
def _unread(document: Document, node: Node) -> Node:
    return node


@takes(TEXT)
def _path(document: Document, node: Node) -> str:
    return document.resolve_path(node, document.text(node))


class Variable(Section, frozen=True, kw_only=True):
    type: Annotated[ValueType, shapes.parsed(ValueType.parse, _TYPES), NULL_IS_A_VALUE] = ANY
    """Left out, it is the type of the default."""
    default: Annotated[Json, _unread, NULL_IS_A_VALUE] = UNSET
    """The value to start with. It is data, never a template."""
    visibility: Annotated[Visibility, shapes.one_of("visibility", get_args(Visibility))] = "private"
    """A public variable can be set with --var. The default is private."""
    description: Annotated[str | None, shapes.text] = None
    """Shown by checker procedure show."""
    choices: Annotated[tuple[Json, ...], shapes.list_of(_unread)] = ()
    """The only values that it may have."""
    from_env: Annotated[str | None, shapes.text] = None
    """Take the value from this environment variable."""
    from_file: Annotated[str | None, _path] = None
    """Take the value from this file."""
    secret: Annotated[bool | None, shapes.boolean] = None
    """Show the value as ***. The default is true with from-file."""

    @property
    def is_public(self) -> bool:
        return self.visibility == "public"

    @property
    def is_secret(self) -> bool:
        return self.from_file is not None if self.secret is None else self.secret

    @property
    def has_source(self) -> bool:
        return self.from_file is not None or self.from_env is not None

    def convert(self, value: Json, name: str) -> Json:
        """Returns the value as the variable holds it. Raises a ValueError that quotes no secret."""
        try:
            converted = self.type.convert(value, name)
        except ValueError:
            if self.is_secret:
                raise ValueError(f"variable '{name}' is of type {self.type} and cannot hold that value") from None
            raise
        for item in (converted if self.type.kind == "array" else [converted]) if self.choices else ():
            if not any(equal(item, choice) for choice in self.choices):
                known = f"{brief(item)}; choose from: {', '.join(map(to_text, self.choices))}"
                raise ValueError(f"variable '{name}' cannot be {'that value' if self.is_secret else known}")
        return converted


@takes(MapOf(Either((Variable.read, Data(takes_mapping=False)))))
def declare_variables(reader: Reader, node: Node) -> dict[str, Variable]:
    """Reads a `vars` section and makes its names known to the templates read after it."""
    declared = {}
    for name, (key, declaration) in reader.pairs(node).items():
        if not _NAME.fullmatch(name):
            reader.note(key, f"'{name}' cannot name a variable; use letters, digits, _ and -")
            continue
        # Known even if it is faulty, so that its uses are not reported as well.
        reader.variables[name] = ANY
        with suppress(Rejected):
            declared[name] = _read_variable(reader, name, declaration)
            reader.variables[name] = declared[name].type
    return declared


def _read_variable(reader: Reader, name: str, node: Node) -> Variable:
    words = reader.keywords(node) if isinstance(node, MappingNode) else {}
    if words and not any(get_close_matches(word, Variable.__struct_fields__) for word in words):
        reader.reject(node, f"a mapping declares the variable; for an object write {name}: {{default: {{…}}}}")
    keys: dict[str, Json] = Variable.read_keys(reader, node) if isinstance(node, MappingNode) else {"default": node}
    if "from_env" in keys and "from_file" in keys:
        reader.reject(node, "'from-env' and 'from-file' cannot go together; keep one")
    default, choices = keys.pop("default", None), keys.pop("choices", ())
    is_typed = "type" in keys
    if not is_typed:
        kinds = {kind_of(reader.data(sample)) for sample in ([default] if default else choices)}
        keys["type"] = ValueType(kinds.pop()) if len(kinds) == 1 and kinds != {"null"} else ANY
    if choices:
        each = (keys["type"].element or ANY) if keys["type"].kind == "array" else keys["type"]
        element = Variable(type=each, secret=Variable(**keys).is_secret)
        keys["choices"] = tuple(read_typed(reader, choice, element, name) for choice in choices)
    if default:
        keys["default"] = read_typed(reader, default, Variable(**keys), name, by_spelling=is_typed)
    return Variable(**keys)


def read_typed(document: Document, node: Node, variable: Variable, name: str, *, by_spelling: bool = True) -> Json:
    value = _spelt_for(document, node, variable.type if by_spelling else ANY)
    with suppress(ValueError):
        return variable.convert(value, name)
    # Only now, since finding what is private walks the whole file.
    try:
        return (structs.replace(variable, secret=True) if document.is_private(node) else variable).convert(value, name)
    except ValueError as error:
        document.reject(node, f"{error}; change the value or the declaration")


def _spelt_for(document: Document, node: Node, wanted: ValueType) -> Json:
    """Returns the node's value, with a scalar as it was spelt, so that 1.10 stays 1.10 as text."""
    if isinstance(node, SequenceNode) and wanted.element:
        return [_spelt_for(document, item, wanted.element) for item in document.items(node)]
    if isinstance(node, ScalarNode) and wanted.kind != "any" and not is_null(node):
        return document.text(node)
    return document.data(node)


def public_values(
    declared: Mapping[str, Variable], given: Mapping[str, Json], advice: str = "set it with --var NAME=VALUE"
) -> dict[str, Json]:
    """Returns the public variables' values, but for those left to a source. Raises Refused for bad or missing ones."""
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
                values[name] = variable.convert(given[name], name)
            except ValueError as error:
                problems.append(str(error))
        elif variable.has_source:
            continue
        elif variable.default is UNSET:
            problems.append(f"variable '{name}' ({variable.type}) is required; {advice.replace('NAME', name)}")
        else:
            values[name] = variable.default
    if problems:
        raise Refused("\n".join(problems))
    return values


def refuse_secrets_in_schedule(declared: Mapping[str, Variable], given: Mapping[str, Json]) -> None:
    """Raises Refused for a secret, since a schedule's values are shown and become a label of its metrics."""
    for name in given:
        if name in declared and declared[name].is_secret:
            raise Refused(f"a schedule cannot keep the secret '{name}'; give the variable 'from-file' or 'from-env'")
