"""Where a runner finds procedures."""

from typing import Protocol

import msgspec

from checkerd.base.errors import Refused
from checkerd.language.model import Procedure


class CatalogEntry(msgspec.Struct, frozen=True):
    """A procedure's file. While it has an `error`, `procedure` is its last good version, if there was one."""

    name: str
    path: str
    procedure: Procedure | None
    error: str | None

    def runnable(self) -> Procedure:
        if self.procedure is None:
            raise Refused(self.error or f"{self.path} is still being written; try again when it is saved")
        return self.procedure


class Catalog(Protocol):
    def find(self, name: str) -> CatalogEntry:
        """Raises Refused for an unknown name."""

    def has(self, name: str) -> bool: ...

    def warning(self, name: str) -> str | None:
        """What to tell someone who starts it, if that is not the version in its file."""
