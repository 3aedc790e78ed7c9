"""Finds checkerd's files. Clients and the wrapper need no more than this, so it imports little."""

import os
import re
import stat
from contextlib import suppress
from typing import NamedTuple

from checkerd.base.errors import Refused
from checkerd.language.files import read_file

SYSTEM_CONFIG = "/etc/checkerd/checkerd.yaml"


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

    @property
    def wrap_dir(self) -> str:
        """Returns the folder of `checker-wrap`'s totals, under the user's own state folder if this is another's."""
        is_own = not os.path.exists(self.state_dir) or os.access(self.state_dir, os.W_OK)
        return f"{self.state_dir if is_own else default_places().state_dir}/wrap"


SYSTEM_PLACES = Places(
    "/etc/checkerd/procedures",
    "/var/lib/checkerd",
    "/var/log/checkerd",
    "/run/checkerd",
    "/var/lib/prometheus/node-exporter",
    "/run/checkerd/locks/0",
)


def config_path(option: str | None) -> tuple[str, bool]:
    """Returns the file to read, and whether someone asked for it, so that it has to exist."""
    if chosen := option or os.environ.get("CHECKERD_CONFIG"):
        return os.path.abspath(chosen), True
    return (SYSTEM_CONFIG if os.geteuid() == 0 else f"{_user_config_dir()}/checkerd.yaml"), False


def config_source(path: str, required: bool) -> bytes:
    try:
        return read_file(path)
    except OSError as error:
        if required or os.path.lexists(path):
            raise Refused(f"{path}: cannot read it: {error.strerror}") from None
        return b""


def default_places() -> Places:
    if os.geteuid() == 0:
        return SYSTEM_PLACES
    state = _user_state_dir()
    session = _xdg("XDG_RUNTIME_DIR", f"/run/user/{os.geteuid()}")
    runtime = f"{session}/checkerd" if os.access(session, os.W_OK) else f"{state}/run"
    # Locks stay out of the session's folder: cron has none, and a logout removes it.
    return Places(
        f"{_user_config_dir()}/procedures", state, f"{state}/log", runtime, f"{state}/metrics", f"{state}/locks"
    )


def read_places(option: str | None) -> Places:
    """Returns the folders that the config names, or else their defaults. Raises Refused."""
    path, required = config_path(option)
    return _places_in(path, config_source(path, required), default_places())


def runtime_dirs(option: str | None, places: Places) -> list[str]:
    """Returns where to look for a daemon, in order. An ordinary user falls back to the system's."""
    if config_path(option)[1] or os.geteuid() == 0:
        return [places.runtime_dir]
    system = SYSTEM_PLACES
    with suppress(Refused):
        system = _places_in(SYSTEM_CONFIG, config_source(SYSTEM_CONFIG, False), SYSTEM_PLACES)
    return [places.runtime_dir, system.runtime_dir]


def control_sockets(option: str | None) -> list[str]:
    return [f"{folder}/control.sock" for folder in runtime_dirs(option, read_places(option))]


def config_mentions(option: str | None, word: bytes) -> bool:
    """Returns whether the config has the word outside its comments, and so is worth loading for it."""
    try:
        return word in _without_comments(config_source(*config_path(option))).lower()
    except Refused:
        return False


def _places_in(path: str, source: bytes, defaults: Places) -> Places:
    if not _without_comments(source).strip():
        return defaults
    from checkerd.config.document import read_folders  # only now, since it imports YAML

    return read_folders(path, source, defaults)


def _without_comments(source: bytes) -> bytes:
    return re.sub(rb"(?m)^\s*#.*", b"", source)


def _user_state_dir() -> str:
    """Returns the user's state folder, which is under /var/tmp for one who cannot write at home, such as www-data."""
    usual = nearest = _xdg("XDG_STATE_HOME", "~/.local/state") + "/checkerd"
    while nearest and not os.path.exists(nearest):
        nearest = os.path.dirname(nearest)
    if not os.access(nearest, os.W_OK):
        spare = f"/var/tmp/checkerd-{os.geteuid()}"
        with suppress(OSError):
            os.mkdir(spare, 0o700)
        with suppress(OSError):
            # Anyone could have made it first.
            if (status := os.lstat(spare)).st_uid == os.geteuid() and status.st_mode == stat.S_IFDIR | 0o700:
                return spare
    return usual


def _user_config_dir() -> str:
    return _xdg("XDG_CONFIG_HOME", "~/.config") + "/checkerd"


def _xdg(variable: str, default: str) -> str:
    value = os.environ.get(variable, "")
    return value if os.path.isabs(value) else os.path.expanduser(default)
