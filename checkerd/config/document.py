"""Reads checkerd.yaml as a YAML document, and the folders that it names."""

import os
import re
from contextlib import suppress
from typing import NamedTuple, TypeVar

from yaml import MappingNode, Node

from checkerd.language.files import read_value_file
from checkerd.language.yaml_file.document import Document, LoadError, Rejected, is_null
from checkerd.language.yaml_file.redaction import mask_quoted

P = TypeVar("P", bound=NamedTuple)
FOLDER_KEYS = ("procedures-dir", "state-dir", "log-dir", "runtime-dir", "textfile-dir")


class ConfigDocument(Document):
    """Lets any text be written as `{from-file: PATH}` or `{from-env: NAME}`."""

    def __init__(self, path: str, source: bytes) -> None:
        super().__init__(path, source)
        self._fetched: dict[Node | None, str] = {}

    def note(self, node: Node | None, message: str, near: str = "") -> None:
        """Notes a problem with any fetched text masked, since it was kept out of the file on purpose."""
        if node in self._fetched:
            message = mask_quoted(self._fetched[node], message)
        super().note(node, message, near)

    def text(self, node: Node) -> str:
        if (fetched := self._fetch(node)) is None:
            return super().text(node)
        self._fetched[node] = fetched
        return fetched

    def _fetch(self, node: Node) -> str | None:
        if isinstance(node, MappingNode) and len(node.value) == 1:
            source = self.keywords(node)
            if "from-env" in source:
                name = super().text(source["from-env"])
                try:
                    return os.fsencode(os.environ[name]).decode(errors="replace")
                except KeyError:
                    self.reject(node, f"the environment variable {name} is not set; set it, or write the value here")
            if "from-file" in source:
                path = self.resolve_path(node, super().text(source["from-file"]))
                try:
                    return read_value_file(path)
                except OSError as error:
                    self.reject(node, f"{path}: cannot read it: {error.strerror}")
        return None

    def folders(self) -> dict[str, str]:
        """Returns the folders that the file sets, by their field in `Places`."""
        folders = {}
        for key, node in self.keywords(self.root).items():
            if key in FOLDER_KEYS and not is_null(node):
                with suppress(Rejected):
                    folders[key.replace("-", "_")] = self.resolve_path(node, self.text(node))
        if "runtime_dir" in folders:
            folders["lock_dir"] = f"{folders['runtime_dir']}/locks/{os.geteuid()}"
        return folders


def read_folders(path: str, source: bytes, defaults: P) -> P:
    """Returns the default places with the folders that the file sets. Raises LoadError."""
    try:
        document = ConfigDocument(path, source)
    except LoadError:
        # A typo elsewhere in the file must not cut clients off from the daemon, or move a wrapped job's files.
        lines = b"\n".join(re.findall(rb"(?im)^[a-z]+[-_]dir *:.*", source))
        if b"runtime" not in lines.lower() and b"runtime" in re.sub(rb"#.*", b"", source).lower():
            raise
        document = ConfigDocument(path, lines)
    with document.raising_problems():
        return defaults._replace(**document.folders())
