"""Keeps login links, sessions and tokens. Each is a file named by its secret's hash, so none needs the daemon."""

import os
import re
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from hashlib import sha256

import msgspec

from checkerd.base.confirmed_clock import confirmed_time_in
from checkerd.base.errors import Refused
from checkerd.base.users import operators_group

LINK_LIFETIME = 15 * 60
SESSION_LIFETIME = 7 * 86400
_FILE_NAME = re.compile("[0-9a-f]{64}")
_LARGEST_KEY = 1 << 16


class Key(msgspec.Struct, frozen=True):
    kind: str  # link, session or token
    who: str
    name: str = ""
    procedures: tuple[str, ...] = ()  # none means all
    read_only: bool = False
    expires: float | None = None

    @property
    def asker(self) -> str:
        """Returns who is asking, as a task records it."""
        return f"token '{self.name}' of {self.who}" if self.kind == "token" else f"{self.who} (dashboard)"

    def has_expired(self, now: float) -> bool:
        return self.expires is not None and self.expires < now


class Keys:
    """Keeps keys in a folder that is open to just those who may use the control socket: its writers can log in."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        try:
            with suppress(FileExistsError):
                os.makedirs(os.path.dirname(folder), 0o755, exist_ok=True)
                os.mkdir(folder, 0o700)
                if os.geteuid() == 0 and (group := operators_group()) is not None:
                    os.chown(folder, -1, group)
                    os.chmod(folder, 0o2770)
            os.listdir(folder)
        except OSError as error:
            raise Refused(f"cannot use {folder}: {error.strerror}; run as root, or join the group 'checkerd'") from None
        if os.stat(folder).st_mode & 0o002:
            raise Refused(f"{folder} is world-writable, so anyone could log in; mend it with: chmod o-rwx {folder}")

    def issue(self, key: Key, lifetime: float | None) -> str:
        now = confirmed_time_in(self._folder)  # or a login during a brief jump of the clock would delete tokens
        self.revoke(lambda key: key.has_expired(now))
        secret = secrets.token_urlsafe(32)
        key = msgspec.structs.replace(key, expires=None if lifetime is None else time.time() + lifetime)
        with open(self._path(secret), "xb") as file:
            os.fchmod(file.fileno(), 0o640)  # whatever the umask, the service has to read it
            file.write(msgspec.json.encode(key))
            file.flush()
            os.fsync(file.fileno())
        return secret

    def find(self, secret: str, kind: str) -> Key | None:
        key = _read(self._path(secret))
        return key if key and key.kind == kind and not key.has_expired(time.time()) else None

    def use_once(self, secret: str, kind: str) -> Key | None:
        """Returns a key and revokes it. Of two who try at once, only one gets it."""
        with suppress(FileNotFoundError):
            if key := self.find(secret, kind):
                os.unlink(self._path(secret))
                return key
        return None

    def tokens(self) -> list[Key]:
        tokens = (key for _, key in self._all() if key.kind == "token" and not key.has_expired(time.time()))
        return sorted(tokens, key=lambda key: key.name)

    def revoke(self, is_meant: Callable[[Key], bool]) -> int:
        paths = [path for path, key in self._all() if is_meant(key)]
        for path in paths:
            with suppress(FileNotFoundError):
                os.unlink(path)
        return len(paths)

    def _all(self) -> Iterator[tuple[str, Key]]:
        paths = (f"{self._folder}/{name}" for name in os.listdir(self._folder) if _FILE_NAME.fullmatch(name))
        return ((path, key) for path in paths if (key := _read(path)))

    def _path(self, secret: str) -> str:
        return f"{self._folder}/{sha256(secret.encode(errors='replace')).hexdigest()}"


def _read(path: str) -> Key | None:
    # Root reads here too, and others can write here.
    with (
        suppress(OSError, msgspec.DecodeError),
        open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file,
    ):
        return msgspec.json.decode(file.read(_LARGEST_KEY) or b"", type=Key)
    return None
