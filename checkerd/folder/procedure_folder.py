"""Loads the files of the procedures folder, and keeps the last good version of each."""

import errno
import os
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress

from checkerd.base.errors import NotFound, Refused, suggestion
from checkerd.folder.trusted_files import (
    BeingWritten,
    Stamp,
    read_whole,
    refuse_if_replaceable,
    refuse_if_world_writable,
    stamp_of,
)
from checkerd.language.loader import SUFFIXES, Defaults, load_procedure, load_version, procedure_name, stored_version
from checkerd.language.model import Procedure
from checkerd.language.yaml_file.document import LoadError
from checkerd.log import log
from checkerd.runner.event_topics import EventTopics
from checkerd.runner.procedure_catalog import CatalogEntry
from checkerd.store.database import StoreError
from checkerd.store.store import Store

_ABSENT = (errno.ENOENT, errno.ELOOP, errno.ENOTDIR, errno.ENAMETOOLONG)


class ProcedureFolder:
    def __init__(
        self, path: str, defaults: Defaults, store: Store, events: EventTopics, on_fault: Callable[[str | None], None]
    ) -> None:
        self.path = path
        self.entries: dict[str, CatalogEntry] = {}
        self.broken: set[str] = set()
        self.links: set[str] = set()  # procedures whose file is a symlink, so that a change raises no event here
        self.unsettled: set[str] = set()  # those to look at again soon
        self._events = events
        self._defaults = defaults
        self._store = store
        self._on_fault = on_fault
        self._file_names: dict[str, set[str]] = {}
        self._stamps: dict[str, Stamp] = {}
        self._stored: dict[str, tuple[bytes, bool]] = {}  # the last good version, and whether it is stored sealed
        for name, data in store.read_all("procedures").items():
            with suppress(StoreError):  # its file may well load
                version = store.vault.open(data)
                self._stored[name] = version, version != data

    def find(self, name: str) -> CatalogEntry:
        # Looked at afresh, so that a file saved a moment ago runs as saved.
        if procedure_name(name + SUFFIXES[0]) == name and "/" not in name and self.is_usable():
            self.note_files(name + suffix for suffix in SUFFIXES)
            self.refresh(name)
        if name not in self.entries:
            fix = suggestion(name, self.entries).removeprefix("; ") or f"it is not in {self.path}"
            raise NotFound(f"unknown procedure '{name}'", fix)
        return self.entries[name]

    def has(self, name: str) -> bool:
        return name in self.entries

    def in_force(self, name: str) -> Procedure | None:
        return self.entries[name].procedure if name in self.entries else None

    def warning(self, name: str) -> str | None:
        if error := self.entries[name].error:
            return f"running the last good version of '{name}', since its file is broken:\n{error}"
        if name in self.unsettled:
            return f"running the last good version of '{name}', since its file is being written"
        return None

    def use_defaults(self, defaults: Defaults) -> None:
        """Sets the defaults, which apply as each file is next refreshed."""
        self._defaults = defaults
        self._stamps.clear()

    def open(self) -> None:
        """Checks the folder at start-up. A missing one is made, unless it held procedures: those stay in force."""
        if not self._stored:
            with suppress(OSError):
                os.makedirs(self.path, 0o755)
        if os.path.exists(self.path) or not self._stored:
            self._check()
            return
        for name in self._stored:
            self._keep_last_good(name, f"{self.path}/{name}{SUFFIXES[0]}", None)

    def _check(self) -> None:
        try:
            status = os.stat(f"{self.path}/")
        except OSError as error:
            raise Refused(f"cannot read the procedures folder {self.path}: {error.strerror}") from None
        refuse_if_world_writable(self.path, status)

    def is_usable(self) -> bool:
        """Returns whether the folder can be read and trusted. While not, as in a deploy, all stays as it was."""
        try:
            self._check()
        except Refused as error:
            self._on_fault(f"{error}; the procedures already loaded stay in force")
            return False
        self._on_fault(None)
        return True

    def all_names(self) -> list[str]:
        """Returns the names of the procedures that are in the folder, and of those that were. Raises OSError."""
        self.note_files(os.listdir(self.path))
        return sorted({*self._file_names, *self._stored})

    def note_files(self, file_names: Iterable[str]) -> set[str]:
        """Remembers these file names, and returns the names of the procedures that they would hold."""
        names = set()
        for file_name in file_names:
            if name := procedure_name(file_name):
                self._file_names.setdefault(name, set()).add(file_name)
                names.add(name)
        return names

    def refresh(self, name: str, *, reread: bool = False) -> None:
        self.unsettled.discard(name)
        path = f"{self.path}/{min(self._file_names.get(name) or [name])}"
        try:
            files = self._look_for(name)
            if not files:
                self._remove(name)
                return
            path, status = files[0]
            if len(files) > 1:
                self._stamps.pop(name, None)
                raise Refused(f"{path}: {os.path.basename(files[1][0])} has the same name; keep one of them")
            if reread or stamp_of(status) != self._stamps.get(name):
                self._load(name, path, stamp_of(status))
        except BeingWritten:
            self.unsettled.add(name)
            if name not in self.entries:
                self._keep_last_good(name, path, None)
        except OSError as error:
            self.unsettled.add(name)
            self._keep_last_good(name, path, f"{path}: cannot read it: {error.strerror}")
        except Refused as error:
            self._keep_last_good(name, path, str(error))

    def _look_for(self, name: str) -> list[tuple[str, os.stat_result]]:
        self.links.discard(name)
        files = []
        for file_name in sorted(self._file_names.get(name, ())):
            path, is_listed = f"{self.path}/{file_name}", False
            try:
                status, is_listed = os.lstat(path), True
                if stat.S_ISLNK(status.st_mode):
                    self.links.add(name)
                    status = os.stat(path)
                if stat.S_ISREG(status.st_mode):
                    files.append((path, status))
            except OSError as error:
                if error.errno not in _ABSENT:
                    raise
            if not is_listed:
                self._file_names[name].discard(file_name)
        return files

    def _load(self, name: str, path: str, stamp: Stamp) -> None:
        is_known = self._stamps.pop(name, None) is not None
        if name in self.links:
            refuse_if_replaceable(path)
        source = read_whole(path)
        self._stamps[name] = stamp
        current = self.entries.get(name) if is_known else None
        good = current.procedure if current and not current.error and current.path == path else None
        if good and good.source == source:
            return
        procedure = load_procedure(path, source, self._defaults)
        version, sealed = stored_version(procedure), procedure.has_secrets or procedure.has_credentials
        if self._stored.get(name) != (version, sealed):
            self._store.put("procedures", name, self._store.vault.seal(version) if sealed else version)
            self._stored[name] = version, sealed
        self._set(CatalogEntry(name, path, procedure, None))

    def _keep_last_good(self, name: str, path: str, error: str | None) -> None:
        current = self.entries.get(name)
        if current and current.error == error:
            return
        procedure = current.procedure if current else None
        if procedure is None and name in self._stored:
            with suppress(LoadError):
                procedure = load_version(path, self._stored[name][0], self._defaults)
        for line in (error or "").splitlines():
            log.error("procedure is broken", procedure=name, problem=line, last_good_in_force=procedure is not None)
        self._set(CatalogEntry(name, path, procedure, error))

    def _remove(self, name: str) -> None:
        if not self._file_names.get(name):
            self._file_names.pop(name, None)
        self._stamps.pop(name, None)
        if self._stored.pop(name, None) is not None:
            self._store.delete("procedures", name)
        if self.entries.pop(name, None):
            self.broken.discard(name)
            self._events.file_changed.publish(name)

    def _set(self, entry: CatalogEntry) -> None:
        self.entries[entry.name] = entry
        (self.broken.add if entry.error else self.broken.discard)(entry.name)
        self._events.file_changed.publish(entry.name)
