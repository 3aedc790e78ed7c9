"""Holds a YAML file as nodes that know their position and spelling, and collects the problems found in it."""

import os
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, NoReturn

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from checkerd.base.errors import Refused, suggestion
from checkerd.language.files import MAX_FILE_BYTES, read_file
from checkerd.language.scalars import read_number
from checkerd.language.yaml_file.limits import UNTAGGED, OverLimit, compose
from checkerd.language.yaml_file.redaction import WITHHELD, mask_quoted, private_nodes

_MAX_PROBLEMS = 100
_LONGEST_EXPLAINED_LINE = 1000
_STANDARD_TAG = "tag:yaml.org,2002:"
_CONSTANTS = {"": None, "~": None} | {
    spelling: value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
_HEX_OR_OCTAL = re.compile(r"0x[0-9a-fA-F]{1,64}|0o[0-7]{1,64}")
_BARE_TAG = re.compile(r"!\s")
_NEEDS_QUOTES = re.compile(r"""([\w-]+): +((?:[>|*!&%@`]|\{\{|\[[]?*]).*|[^'"{[\s].*(?:: |\{\{).*)""")
# Broken YAML does not show which values are secret, so only these are repeated in an example.
_QUOTABLE = re.compile(r"[\s-]*(?:op|filter|log|message|approve): ")


class LoadError(Refused):
    """Reports everything wrong with a file, one `file:line:column: message` a line."""

    causes: Mapping[str, BaseException | None] = {}  # by line: the error that was being handled when it was noted


class Rejected(Exception):
    """Abandons a part of the file whose problem has been noted."""


class Document:
    """Raises LoadError at once for a syntax error. Other problems are noted, and raised together by `finish`."""

    def __init__(self, path: str, source: bytes) -> None:
        self.path = path
        self._problems: dict[tuple[int, int, str], BaseException | None] = {}
        if len(source) > MAX_FILE_BYTES:
            raise LoadError(f"{path}:1:1: it is over the limit of {MAX_FILE_BYTES >> 20} MiB; make it smaller")
        try:
            self._text = source.decode("utf-8-sig")
            self.root = compose(self._text)
        except UnicodeDecodeError as error:
            raise LoadError(f"{path}:{_encoding_error(error.object[: error.start], error.reason)}") from None
        except yaml.reader.ReaderError as error:
            raise LoadError(f"{path}:{_encoding_error(self._text.encode()[: error.position], error.reason)}") from None
        except yaml.MarkedYAMLError as error:
            raise LoadError(f"{path}:{_syntax_error(error, self._text)}") from None
        except OverLimit as error:
            raise LoadError(f"{path}:{error}") from None
        self._has_bare_tag = _BARE_TAG.search(self._text) is not None

    def note(self, node: Node | None, message: str, near: str = "") -> None:
        """Notes a problem, with any secret masked. In text of several lines, it is placed at `near`."""
        if isinstance(node, ScalarNode) and self.is_private(node):
            message = mask_quoted(node.value, message)
        line, column = (node.start_mark.line, node.start_mark.column) if node else (0, 0)
        if node and near and node.end_mark.line > line:
            lines = enumerate(self._lines[line : node.end_mark.line + 1], line)
            line, column = next(((number, text.index(near)) for number, text in lines if near in text), (line, column))
        self._problems[line + 1, column + 1, message.replace("\n", " ")] = sys.exception()
        if len(self._problems) >= _MAX_PROBLEMS:
            raise self._error(f"{self.path}: stopped at {_MAX_PROBLEMS} problems; mend these first")

    def reject(self, node: Node | None, message: str) -> NoReturn:
        self.note(node, message)
        raise Rejected

    def is_private(self, node: Node) -> bool:
        return node in self._private

    def finish(self) -> None:
        if self._problems:
            raise self._error()

    @contextmanager
    def raising_problems(self) -> Iterator[None]:
        """Ends the block with `finish`, also where a part of the file was rejected."""
        with suppress(Rejected):
            yield
        self.finish()

    def text(self, node: Node) -> str:
        """Returns a scalar as it was spelt."""
        if not isinstance(node, ScalarNode):
            self.reject(node, _why_not_text(node))
        self._check_tag(node)
        return str(node.value)

    def resolve_path(self, node: Node, path: str) -> str:
        if "\0" in path:
            self.reject(node, "a path cannot hold a NUL character; remove it")
        return os.path.abspath(os.path.join(os.path.dirname(self.path), os.path.expanduser(path)))

    def items(self, node: Node) -> list[Node]:
        """Returns a list's items. A single item stands for a list of one."""
        if not isinstance(node, SequenceNode):
            return [node]
        self._check_tag(node)
        return list(node.value)

    def pairs(self, node: Node) -> dict[str, tuple[Node, Node]]:
        """Returns a mapping's key and value nodes by key, with merge keys applied."""
        if not isinstance(node, MappingNode):
            self.reject(node, "a mapping is expected here; write 'key: value' lines")
        if _is_bare_template(node):
            self.reject(node, _why_not_text(node))
        self._check_tag(node)
        found: dict[str, tuple[Node, Node]] = {}
        own: dict[str, Node] = {}
        for key, value in node.value:
            name = self.text(key)
            if name == "<<" and not key.style:
                for merged in self.items(value):
                    for merged_name, pair in self.pairs(merged).items():
                        found.setdefault(merged_name, pair)
            elif name in own:
                self.note(key, f"duplicate key '{name}', first on line {own[name].start_mark.line + 1}; keep one")
            else:
                own[name] = key
                found[name] = key, value
        return found

    def keywords(self, node: Node | None, known: Collection[str] | None = None) -> dict[str, Node]:
        """Returns a mapping's values by keyword, without the empty ones. Notes any key that is not in `known`."""
        found: dict[str, Node] = {}
        if node is None or is_null(node):
            return found
        if known and not isinstance(node, MappingNode):
            self.reject(node, f"a mapping is expected here; write 'key: value' with keys from: {', '.join(known)}")
        seen: dict[str, Node] = {}
        for name, (key, value) in self.pairs(node).items():
            word = keyword(name)
            if word in seen:
                first = WITHHELD if self.is_private(seen[word]) else f"'{seen[word].value}'"
                self.note(key, f"duplicate key '{name}', the same as {first}; keep one")
            elif known is None or word in known:
                seen[word] = key
                if not (value.value == "" and is_null(value)):
                    found[word] = value
            elif not (node is self.root and word.startswith("x-")):
                cut = " (if a comma cut the value before it, put that in quotes)" if self.is_private(key) else ""
                self.note(key, f"unknown key '{name}'{cut}{suggestion(word, known)}")
        return found

    def data(self, node: Node, string: Callable[[Any, Node], object] | None = None) -> Any:
        """Returns the JSON value by YAML 1.2's rules. Each string is made by `string`, if that is given."""
        if isinstance(node, SequenceNode):
            return [self.data(item, string) for item in self.items(node)]
        if isinstance(node, MappingNode):
            pairs = self.pairs(node).items()
            return {string(self, key) if string else name: self.data(value, string) for name, (key, value) in pairs}
        text = self.text(node)
        if _is_plain(node):
            if text in _CONSTANTS:
                return _CONSTANTS[text]
            if (number := int(text, 0) if _HEX_OR_OCTAL.fullmatch(text) else read_number(text)) is not None:
                return number
        return string(self, node) if string else text

    def _error(self, *last_lines: str) -> LoadError:
        causes = {"{}:{}:{}: {}".format(self.path, *each): self._problems[each] for each in sorted(self._problems)}
        error = LoadError("\n".join([*causes, *last_lines]))
        error.causes = causes
        return error

    @cached_property
    def _private(self) -> set[Node]:
        return private_nodes(self.root)

    @cached_property
    def _lines(self) -> list[str]:
        return re.split("\r\n|[\r\n\x85\u2028\u2029]", self._text)

    def _check_tag(self, node: Node) -> None:
        # The parser drops a lone "!", which would turn `! grep …` into its opposite.
        if self._has_bare_tag and isinstance(node, ScalarNode) and node.tag == UNTAGGED:
            line, column = node.start_mark.line, node.start_mark.column
            if "".join(self._lines[line : line + 1]).startswith("!", column):
                self.reject(node, 'YAML drops a leading !; put the value in quotes: "! …"')
        if node.tag != UNTAGGED and not node.tag.startswith(_STANDARD_TAG):
            example = "!=" if node.tag == "!=" else "!…"  # anything else may be a password
            self.reject(node, f'YAML reads a leading ! as a tag; put the value in quotes: "{example}"')


def read_source(path: str) -> bytes:
    try:
        return read_file(path)
    except OSError as error:
        raise LoadError(f"{path}: cannot read it: {error.strerror}") from None


def keyword(text: str) -> str:
    return text.lower().replace("_", "-")


def is_null(node: Node) -> bool:
    return _is_plain(node) and node.value in _CONSTANTS and _CONSTANTS[node.value] is None


def _is_plain(node: Node) -> bool:
    if not isinstance(node, ScalarNode):
        return False
    if node.tag == UNTAGGED:
        return not node.style
    return node.tag.removeprefix(_STANDARD_TAG) in ("int", "float", "bool", "null")


def _is_bare_template(node: Node) -> bool:
    """Returns whether it is an unquoted `{{ x }}`, which YAML reads as a mapping whose key is a mapping."""
    return isinstance(node, MappingNode) and bool(node.value) and isinstance(node.value[0][0], MappingNode)


def names_a_source(node: Node) -> bool:
    return isinstance(node, MappingNode) and [key.value for key, _ in node.value] in (["from-file"], ["from-env"])


def _why_not_text(node: Node) -> str:
    if _is_bare_template(node):
        return 'YAML reads a bare {{ … }} as a mapping; put it in quotes: "{{ … }}"'
    if names_a_source(node):
        return "only checkerd.yaml can read any text that way; put this there, or declare a variable with that source"
    return "text is expected here; put the value in quotes"


def _encoding_error(before: bytes, reason: str) -> str:
    line, column = before.count(b"\n") + 1, len(before) - before.rfind(b"\n")
    return f"{line}:{column}: {reason}; save the file as UTF-8 text"


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> str:
    lines = text.split("\n")
    problem = " ".join(filter(None, (error.problem, error.context)))
    marks = [mark for mark in (error.problem_mark, error.context_mark) if mark]
    for mark in marks:
        line = "".join(lines[mark.line : mark.line + 1])
        if "\t" in line[: len(line) - len(line.lstrip())]:
            return f"{mark.line + 1}:{mark.column + 1}: {problem}; indent with spaces, not tabs"
        if line.startswith("```"):
            return f"{mark.line + 1}:1: this is a Markdown fence, not YAML; remove the line"
        if "alias" in problem and re.match(r"\s*(- +)?\*", line):
            return f"{mark.line + 1}:{mark.column + 1}: YAML reads a leading * as an alias; put the text in quotes"
        if len(line) < _LONGEST_EXPLAINED_LINE and (bare := _NEEDS_QUOTES.search(line)):
            value = bare[2].strip()
            example = (
                f': {bare[1]}: "{value}"'
                if _QUOTABLE.match(line) and "{" not in line[: bare.start()] and '"' not in value
                else ""
            )
            return f"{mark.line + 1}:{mark.column + 1}: {problem}; put the value in quotes{example}"
    if pasted := next((number for number, line in enumerate(lines, 1) if re.search("^\\s*\u00a0|:\u00a0", line)), None):
        return f"{pasted}:1: the line has a no-break space, which YAML takes for a letter; type a plain space"
    advice = "check the indentation, quotes and brackets"
    if "single document" in problem:
        problem, advice = "a second YAML document starts here", "keep one per file"
    elif "escape" in problem:
        advice = "use single quotes, or double the backslash"
    elif len(marks) > 1 and marks[1].line != marks[0].line:
        advice += f" from line {marks[1].line + 1} on"
    return f"{marks[0].line + 1}:{marks[0].column + 1}: {problem}; {advice}"
