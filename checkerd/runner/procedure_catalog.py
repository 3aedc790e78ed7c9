"""Defines how a runner finds procedures by name."""

from typing import Protocol

import msgspec

from checkerd.base.errors import Refused
from checkerd.language.model import Procedure


class CatalogEntry(msgspec.Struct, frozen=True):
    """Describes a procedure's file. While it has an `error`, `procedure` is its last good version, if any."""

    name: str
    path: str
    procedure: Procedure | None
    error: str | None

    def runnable(self) -> Procedure:
        if self.procedure is None:
            raise Refused(self.error or f"{self.path} is still being written; try again when it is saved")
        return self.procedure


class ProcedureCatalog(Protocol):
    def find(self, name: str) -> CatalogEntry:
        """Returns the procedure's entry. Raises Refused for an unknown name."""

    def has(self, name: str) -> bool: ...

    def warning(self, name: str) -> str | None:
        """Returns what to tell someone who starts it, if the version in force is not the one in its file."""
