"""Masks the secrets that are written in a procedure's file, keeping its lines in place."""

import re
from collections.abc import Iterator
from itertools import starmap

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from checkerd.base.errors import Refused
from checkerd.folder.trusted_files import BeingWritten, read_whole
from checkerd.language.yaml_file.document import Document, LoadError, keyword
from checkerd.language.yaml_file.redaction import NOTIFIER_CREDENTIALS, VALUE_KEYS, is_like, may_mark_a_secret
from checkerd.process.secret_masking import MASK, Masker, secret_lines
from checkerd.runner.procedure_catalog import CatalogEntry

_HARMLESS = {"type", "visibility", "description", "secret", "from-file", "from-env"}
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)(?!\{\{)[^/\s]+(?=@)")


def shown_source(entry: CatalogEntry) -> str:
    """Returns the file's masked text, or raises Refused with the reason for withholding it."""
    try:
        source = entry.procedure.source if entry.procedure and not entry.error else read_whole(entry.path)
    except (OSError, BeingWritten):
        raise Refused("the file cannot be read at the moment") from None
    text = source.decode("utf-8-sig", errors="replace")
    if "\0" in text:  # as in UTF-16, where no key could be recognised
        raise Refused("the file is not UTF-8 text")
    try:
        root = Document(entry.path, text.encode()).root
    except LoadError:
        if re.search("(?i)secret|from.file", text):
            raise Refused("the file may hold a secret, which cannot be picked out until it is valid YAML") from None
        return re.sub(r"://\S+", f"://{MASK}", text)
    found = {*_hidden_scalars(root), *(_suspect_scalars(root, entry) if entry.error else ())}
    hidden = sorted(found, key=lambda node: node.start_mark.index, reverse=True)
    for node in hidden:
        start, end = node.start_mark.index, node.end_mark.index
        text = text[:start] + MASK + "\n" * text.count("\n", start, end) + text[end:]
    # A short one, such as a PIN, would mask half the file.
    repeats = Masker(line for node in hidden for line in secret_lines(node.value) if len(line) > 3)
    return _URL_PASSWORD.sub(rf"\1{MASK}", repeats.mask(text))


def _hidden_scalars(root: Node | None) -> Iterator[Node]:
    """Yields secret values and notifiers' credentials wherever they stand, since a broken file may misplace them."""
    for mapping in _nodes_under(root):
        keys = _keys_of(mapping)
        is_secret = may_mark_a_secret("secret", keys["secret"]) if "secret" in keys else "from-file" in keys
        parts = [keys.get(key) for key in VALUE_KEYS] if is_secret else []
        for notifier in _nodes_under(keys.get("notify")):
            parts += [value for key, value in _keys_of(notifier).items() if key in NOTIFIER_CREDENTIALS]
        yield from (
            node for part in parts for node in _nodes_under(part) if isinstance(node, ScalarNode) and node.value
        )


def _suspect_scalars(root: Node | None, entry: CatalogEntry) -> Iterator[Node]:
    """Yields what may be secret in a broken file, whose slip may be in the very key that marks or holds a secret."""
    pairs = [pair for node in _nodes_under(root) for pair in _pairs_of(node)]
    variables = [pair for key, value in pairs if is_like(key, "vars") for pair in _pairs_of(value)]
    known = entry.procedure.variables if entry.procedure else {}
    secrets = {keyword(name) for name, variable in known.items() if variable.is_secret}
    secrets |= {name for name, value in variables if any(starmap(may_mark_a_secret, _keys_of(value).items()))}
    parts: list[Node] = []
    for name, value in variables:
        if name in secrets and isinstance(value, MappingNode):
            parts += [each for key, each in _pairs_of(value) if key not in _HARMLESS]
        elif name in secrets:
            parts.append(value)
    for notifier in (node for key, value in pairs if is_like(key, "notify") for node in _nodes_under(value)):
        parts += [value for key, value in _pairs_of(notifier) if is_like(key, *NOTIFIER_CREDENTIALS)]
    for node in (node for part in parts for node in _nodes_under(part)):
        if isinstance(node, ScalarNode) and node.end_mark.index > node.start_mark.index:
            yield node


def _pairs_of(node: Node) -> list[tuple[str, Node]]:
    """Returns a mapping's keys and values, duplicates included."""
    pairs = node.value if isinstance(node, MappingNode) else ()
    return [(keyword(key.value), value) for key, value in pairs if isinstance(key, ScalarNode)]


def _keys_of(node: Node) -> dict[str, Node]:
    """Returns a mapping's values by key, with those that it merges in."""
    found: dict[str, Node] = {}
    for mapping in _nodes_under(node, only_merged=True) if isinstance(node, MappingNode) else ():
        for key, value in mapping.value if isinstance(mapping, MappingNode) else ():
            found.setdefault(keyword(key.value) if isinstance(key, ScalarNode) else "", value)
    return found


def _nodes_under(root: Node | None, *, only_merged: bool = False) -> Iterator[Node]:
    """Yields each node once, however often an alias repeats it."""
    reached = [root] if root else []
    seen = set(reached)
    for node in reached:
        yield node
        if isinstance(node, MappingNode):
            inner = [value for key, value in node.value if not only_merged or key.value == "<<"]
        else:
            inner = node.value if isinstance(node, SequenceNode) else []
        reached += [each for each in dict.fromkeys(inner) if each not in seen]
        seen.update(inner)
