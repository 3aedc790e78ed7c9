"""Picks out the parts of a YAML file that may be a secret, so that no message quotes them.

It goes by looks alone, since a file with errors has no declarations that can be trusted.
"""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from checkerd.language.scalars import read_boolean
from checkerd.language.values import brief

WITHHELD = "'***'"
NOTIFIER_CREDENTIALS = ("url", "smtp", "dsn", "healthchecks", "pushgateway")
VALUE_KEYS = ("default", "choices")
_URL_OR_LOGIN = re.compile(r"\s*[^\s:]*:(?://|\S*@)")


def mask_quoted(text: str, message: str) -> str:
    """Masks the text where the message quotes it. Masking a short one inside other words would give it away."""
    return message.replace(f"'{text}'", WITHHELD).replace(brief(text.strip()), WITHHELD)


def is_like(key: str, *words: str) -> bool:
    return bool(get_close_matches(key, words, n=1, cutoff=0.65))


def may_mark_a_secret(key: str, value: Node) -> bool:
    return is_like(key, "secret", "from-file") and _as_boolean(value) is not False


def _as_boolean(node: Node) -> bool | None:
    return read_boolean(node.value) if isinstance(node, ScalarNode) else None


def private_nodes(root: Node | None) -> set[Node]:
    nodes = _descendants([root] if root else [])
    values = [value for node in nodes if isinstance(node, MappingNode) for value in _private_values(node)]
    urls = [node for node in nodes if isinstance(node, ScalarNode) and _URL_OR_LOGIN.match(node.value)]
    private = _descendants(values + urls)
    for node in nodes:
        if isinstance(node, MappingNode | SequenceNode) and node.flow_style:
            _add_fragments(node, private)
    return private


def _private_values(mapping: MappingNode) -> list[Node]:
    pairs = [(key.value.lower(), value) for key, value in mapping.value if isinstance(key, ScalarNode)]
    keys = [*NOTIFIER_CREDENTIALS, "database"]
    has_value = any(key in VALUE_KEYS for key, _ in pairs)  # comparing every key of a large file would be slow
    for key, value in pairs:
        if key == "cron":
            keys.append("vars")  # these may be for a secret that another file declares
        elif (key == "secret" or has_value) and may_mark_a_secret(key, value):
            keys += VALUE_KEYS
            keys += [key] if _as_boolean(value) is None else []  # as in `secret: hunter2`
    return [value for key, value in pairs if key in keys]


def _add_fragments(collection: Node, private: set[Node]) -> None:
    """Adds the rest of each private value that a comma cut in two, which YAML reads as the next key or item."""
    is_cut, after_comma = False, -1
    for entry in collection.value:
        first, last = entry if isinstance(collection, MappingNode) else (entry, entry)
        # A key with no value and no space before it is such a rest, whatever it was cut from.
        if is_cut or (first is not last and last.value == "" and first.start_mark.index == after_comma):
            private.add(first)
        after_comma = last.end_mark.index + 1
        is_cut = isinstance(last, ScalarNode) and not last.style and (last in private or (is_cut and not last.value))


def _descendants(starts: Iterable[Node]) -> set[Node]:
    """Returns these nodes and all inside them, each once however often an alias repeats it."""
    found: set[Node] = set()
    waiting = list(starts)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            if isinstance(node, MappingNode):
                waiting += [part for pair in node.value for part in pair]
            elif isinstance(node, SequenceNode):
                waiting += node.value
    return found
