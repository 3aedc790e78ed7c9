"""Where checkerd's files are. A client needs no more of the config than this, so it imports little."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from yaml import MappingNode, Node

from checkerd.language.document import Document, LoadError, Rejected, is_null, read_source

SYSTEM_CONFIG = "/etc/checkerd/checkerd.yaml"
OPERATORS_GROUP = "checkerd"


class Places(NamedTuple):
    procedures_dir: str
    state_dir: str
    log_dir: str
    runtime_dir: str
    textfile_dir: str
    lock_dir: str

    @property
    def control_socket(self) -> str:
        return f"{self.runtime_dir}/control.sock"


FOLDER_KEYS = ("procedures-dir", "state-dir", "log-dir", "runtime-dir", "textfile-dir")
_SYSTEM_PLACES = Places(
    "/etc/checkerd/procedures",
    "/var/lib/checkerd",
    "/var/log/checkerd",
    "/run/checkerd",
    "/var/lib/prometheus/node-exporter",
    "/run/checkerd/locks/0",
)


class ConfigDocument(Document):
    """Any text in it may be `{from-file: PATH}` or `{from-env: NAME}`."""

    def text(self, node: Node) -> str:
        if isinstance(node, MappingNode) and len(node.value) == 1:
            source = self.keywords(node, None)
            if "from-env" in source:
                name = super().text(source["from-env"])
                if name not in os.environ:
                    self.reject(node, f"the environment variable {name} is not set; set it, or write the value here")
                return os.fsencode(os.environ[name]).decode(errors="replace")
            if "from-file" in source:
                try:
                    return read_source(self.beside(super().text(source["from-file"]))).decode().removesuffix("\n")
                except (LoadError, UnicodeDecodeError) as error:
                    self.reject(node, str(error))
        return super().text(node)

    def beside(self, path: str) -> str:
        return os.path.abspath(os.path.join(os.path.dirname(self.path), os.path.expanduser(path)))

    def places(self, defaults: Places) -> Places:
        folders = {}
        for key, node in self.keywords(self.root, None).items() if self.root else ():
            if key in FOLDER_KEYS and not is_null(node):
                with suppress(Rejected):
                    folders[key.replace("-", "_")] = self.beside(self.text(node))
        if "runtime_dir" in folders:
            folders["lock_dir"] = f"{folders['runtime_dir']}/locks/{os.geteuid()}"
        return defaults._replace(**folders)


def config_path(option: str | None) -> tuple[str, bool]:
    """The file to read, and whether someone asked for it, so that it has to exist."""
    if chosen := option or os.environ.get("CHECKERD_CONFIG"):
        return os.path.abspath(chosen), True
    return (SYSTEM_CONFIG if os.geteuid() == 0 else f"{_user_config_dir()}/checkerd.yaml"), False


def config_source(path: str, required: bool) -> bytes:
    return read_source(path) if required or os.path.lexists(path) else b""


def default_places() -> Places:
    if os.geteuid() == 0:
        return _SYSTEM_PLACES
    state = _xdg("XDG_STATE_HOME", "~/.local/state") + "/checkerd"
    session = _xdg("XDG_RUNTIME_DIR", f"/run/user/{os.geteuid()}")
    runtime = f"{session}/checkerd" if os.access(session, os.W_OK) else f"{state}/run"
    # Locks stay out of the session's folder: cron has none, and a logout removes it.
    return Places(
        f"{_user_config_dir()}/procedures", state, f"{state}/log", runtime, f"{state}/metrics", f"{state}/locks"
    )


def control_sockets(option: str | None) -> list[str]:
    """Where to look for a daemon, in order. An ordinary user falls back to the system's."""
    path, required = config_path(option)
    sockets = [_read_places(path, config_source(path, required), default_places()).control_socket]
    if not required and os.geteuid() != 0:
        try:
            sockets.append(_read_places(SYSTEM_CONFIG, read_source(SYSTEM_CONFIG), _SYSTEM_PLACES).control_socket)
        except LoadError:
            sockets.append(_SYSTEM_PLACES.control_socket)
    return sockets


def _read_places(path: str, source: bytes, defaults: Places) -> Places:
    try:
        document = ConfigDocument(path, source)
    except LoadError:
        # A typo elsewhere in the file must not cut clients off from the daemon, which goes on with the old one.
        line = re.search(rb"(?im)^runtime[-_]dir *:.*", source)
        if not line and b"runtime" in re.sub(rb"#.*", b"", source).lower():
            raise
        document = ConfigDocument(path, line[0] if line else b"")
    with suppress(Rejected):
        defaults = document.places(defaults)
    document.finish()
    return defaults


def _user_config_dir() -> str:
    return _xdg("XDG_CONFIG_HOME", "~/.config") + "/checkerd"


def _xdg(variable: str, default: str) -> str:
    value = os.environ.get(variable, "")
    return value if os.path.isabs(value) else os.path.expanduser(default)
