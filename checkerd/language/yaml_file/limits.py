"""Turns YAML into nodes, within limits that also hold once its aliases are expanded."""

from itertools import chain
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode

UNTAGGED = "?"
_MAX_DEPTH = 100
_MAX_NODES = 500_000
_MAX_TEXT = 4 << 20
_TOO_DEEP = f"nested over {_MAX_DEPTH} deep; flatten it"


class OverLimit(Exception):
    def __init__(self, node: Node, message: str) -> None:
        super().__init__(f"{node.start_mark.line + 1}:{node.start_mark.column + 1}: {message}")


def compose(text: str) -> Node | None:
    """Returns the root node, or None for an empty file. Raises OverLimit and YAML's own errors."""
    root: Node | None = yaml.compose(text, _Composer)
    if root and "&" in text and "*" in text:
        _measure(root, {})
    return root


class _Composer(yaml.CBaseLoader):
    """Leaves scalars unresolved, and stops before nodes fill the memory or deep nesting overflows the C stack."""

    depth = nodes = 0

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        return UNTAGGED

    def descend_resolver(self, current_node: Any, current_index: Any) -> None:
        self.depth += 1
        self.nodes += 1
        if self.depth > _MAX_DEPTH:
            raise OverLimit(current_node, _TOO_DEEP)
        if self.nodes > _MAX_NODES:
            raise OverLimit(current_node, f"there are over {_MAX_NODES} keys and values; use fewer")

    def ascend_resolver(self) -> None:
        self.depth -= 1


def _measure(node: Node, known: dict[Node, tuple[int, int, int] | None]) -> tuple[int, int, int]:
    """Returns its nodes, characters and depth. Anchors precede aliases, so this recurses no deeper than the text."""
    if isinstance(node, ScalarNode):
        return 1, len(node.value), 1
    if measured := known.get(node):
        return measured
    if node in known:
        raise OverLimit(node, "this holds an alias of itself; remove the alias")
    known[node] = None
    nodes, characters, depth = 1, 0, 1
    for part in chain.from_iterable(node.value) if isinstance(node, MappingNode) else node.value:
        inner = _measure(part, known)
        nodes, characters, depth = nodes + inner[0], characters + inner[1], max(depth, inner[2] + 1)
    if nodes > _MAX_NODES:
        raise OverLimit(node, f"aliases expand to over {_MAX_NODES} keys and values; use fewer")
    if characters > _MAX_TEXT:
        raise OverLimit(node, f"aliases expand to over {_MAX_TEXT >> 20} MiB of text; use fewer")
    if depth > _MAX_DEPTH:
        raise OverLimit(node, f"aliases are {_TOO_DEEP}")
    known[node] = nodes, characters, depth
    return nodes, characters, depth
