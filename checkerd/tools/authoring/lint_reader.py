"""Loads a file as the daemon does, keeping what warnings need and the daemon has no use for."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from yaml import MappingNode, Node, ScalarNode

from checkerd.config.settings import SettingsReader
from checkerd.language.reader import Reader
from checkerd.language.yaml_file.document import keyword

# Keys, names and list indexes, from the top of the file.
KeyPath = tuple[str | int, ...]


class LintWarning(NamedTuple):
    where: KeyPath | Node
    message: str


class LintReader(Reader):
    def __init__(self, path: str, source: bytes) -> None:
        super().__init__(path, source)
        self.numbers: dict[Node, float] = {}  # the scalars that YAML's rules, and no declared type, made numbers

    def data(self, node: Node, string: Any = None) -> Any:
        value = super().data(node, string)
        if type(value) in (int, float):
            self.numbers[node] = value
        return value

    def find(self, key_path: KeyPath) -> tuple[Node, Node]:
        """Returns the key and the value at the path, or at the nearest one above it that the file has."""
        assert self.root
        key = value = self.root
        for part in key_path:
            if isinstance(part, int):
                key = value = self.items(value)[part]
            elif isinstance(value, MappingNode):
                pairs = self.pairs(value)
                name = part if part in pairs else next((name for name in pairs if keyword(name) == part), None)
                if name is None:
                    break
                key, value = pairs[name]
        return key, value

    def scalars_at(self, key_path: KeyPath) -> set[Node]:
        found: set[Node] = set()
        nodes = [self.find(key_path)[1]]
        while nodes:
            if isinstance(node := nodes.pop(), ScalarNode):
                found.add(node)
            else:
                nodes += [value for _, value in node.value] if isinstance(node, MappingNode) else node.value
        return found

    def lines(self, warnings: Iterable[LintWarning]) -> list[str]:
        """Returns the warnings as lines in file order, once each for text that aliases repeat."""
        placed = set()
        for where, message in warnings:
            mark = (where if isinstance(where, Node) else self.find(where)[0]).start_mark
            placed.add((mark.line + 1, mark.column + 1, " ".join(message.split())))
        return [f"{self.path}:{line}:{column}: warning: {message}" for line, column, message in sorted(placed)]


class SettingsLintReader(SettingsReader, LintReader):
    pass
