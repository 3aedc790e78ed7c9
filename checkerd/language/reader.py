"""Reads the keys that hold templates, and checks the names in them against those that are declared."""

import re
from collections.abc import Callable, Collection, Iterable
from typing import TypeVar

from yaml import Node

from checkerd.base.errors import nearest
from checkerd.language.expressions.expression import Expression
from checkerd.language.expressions.scanner import AS_TEXT_ADVICE, scan_filter, scan_text
from checkerd.language.expressions.template import CheckedTemplate, DataTemplate, Template
from checkerd.language.script import Script
from checkerd.language.values import ANY, ValueType
from checkerd.language.words import CommandLine
from checkerd.language.yaml_file.document import Document, names_a_source
from checkerd.language.yaml_file.forms import DATA, TEXT, Form, Text, takes
from checkerd.language.yaml_file.shapes import Shape, map_of, parsed

T = TypeVar("T")

_MAX_TEMPLATES = 20_000
_WITH_A_TEMPLATE = Text(r"[\s\S]*\{\{[\s\S]*", "a template")
_OBJECTS = ValueType("array", ValueType("object"))
BUILT_IN_VARIABLES = {"@result": ANY, "@deps": _OBJECTS, "@deps_status": _OBJECTS, "@error": ANY, "@run": ANY}


class Reader(Document):
    def __init__(self, path: str, source: bytes) -> None:
        super().__init__(path, source)
        self.variables: dict[str, ValueType] = dict(BUILT_IN_VARIABLES)
        self.handlers: Collection[str] = ()
        self.notifiers: Collection[str] = ()
        self.is_for_stored_version = False
        self.used: list[str] = []  # variables, in the order that their uses are read
        self._templates = 0

    def compile(self, node: Node, compiler: Callable[[str, Collection[str]], T]) -> T:
        text = self.text(node)
        self._templates += text.count("{{")
        if self._templates > _MAX_TEMPLATES:
            self.note(node, f"the file has over {_MAX_TEMPLATES} templates, counting those of aliases; split it up")
            self.finish()
        try:
            return compiler(text, self.variables)
        except ValueError as error:
            self.reject(node, str(error))

    def check_names(self, node: Node, expressions: Iterable[Expression]) -> None:
        for expression in expressions:
            self.used += expression.reads
            for name in expression.reads - self.variables.keys():
                self.note(node, self.undeclared(name, f" or, {AS_TEXT_ADVICE}"), near=expression.source)

    def undeclared(self, name: str, alternative: str = "") -> str:
        close = nearest(name, list(self.variables))
        fix = f"did you mean '{close}'?" if close else f"declare it under 'vars'{alternative}"
        return f"undeclared variable '{name}'; {fix}"


@takes(TEXT)
def template(reader: Reader, node: Node) -> Template:
    compiled = Template(reader.compile(node, scan_text))
    reader.check_names(node, compiled.expressions)
    return compiled


@takes(TEXT)
def single_template(reader: Reader, node: Node) -> Template:
    """Reads a template for a key that takes one value, and so refuses unpacking."""
    compiled = template(reader, node)
    if any(expression.unpackings for expression in compiled.expressions):
        reader.reject(node, "this key takes one value, so nothing can be unpacked here; remove the star")
    return compiled


def checked_template(parse: Callable[[str], object], form: Form = TEXT) -> Shape[CheckedTemplate]:
    """Returns a shape for a template whose text `parse` must accept. Plain text is checked when it is loaded."""

    @takes(form, _WITH_A_TEMPLATE)
    def read(reader: Reader, node: Node) -> CheckedTemplate:
        compiled = template(reader, node)
        if not compiled.expressions:
            parsed(parse)(reader, node)
        return CheckedTemplate(compiled, parse)

    return read


@takes(DATA)
def data_template(reader: Reader, node: Node) -> DataTemplate:
    return DataTemplate(reader.data(node, _string))


def _string(reader: Reader, node: Node) -> str | Template:
    compiled = template(reader, node)
    return compiled if compiled.expressions else reader.text(node)


@takes(TEXT)
def words(reader: Reader, node: Node) -> CommandLine:
    compiled = reader.compile(node, CommandLine)
    reader.check_names(node, compiled.expressions)
    return compiled


@takes(TEXT)
def script(reader: Reader, node: Node) -> Script:
    compiled = reader.compile(node, Script)
    reader.used += compiled.mentioned
    return compiled


@takes(TEXT)
def jmespath_filter(reader: Reader, node: Node) -> Expression:
    compiled = reader.compile(node, scan_filter)
    reader.check_names(node, [compiled])
    return compiled


@takes(DATA)
def spelt_template(reader: Reader, node: Node) -> Template | DataTemplate:
    """Reads a value that is sent as text, so a scalar keeps its spelling."""
    if names_a_source(node):
        reader.reject(
            node,
            "declare a variable with this source under 'vars', so that it is masked, and write \"{{ NAME }}\" here",
        )
    return template(reader, node) if isinstance(node.value, str) else data_template(reader, node)


def _problem_with_env_name(name: str) -> str | None:
    is_valid = re.fullmatch(r"[^=\0]+", name)
    return None if is_valid else f"'{name}' cannot name an environment variable; write NAME: value"


environment = map_of(spelt_template, _problem_with_env_name)
