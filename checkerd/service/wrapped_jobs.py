"""Keeps what each wrapped job last reported of itself."""

import os
from contextlib import suppress

import msgspec

from checkerd.api.report import Report, figures_of, metrics_file
from checkerd.metrics.exposition import ProcedureFigures
from checkerd.store.store import Store

_PREFIX = "wrap/"


class _Known(msgspec.Struct):
    figures: ProcedureFigures
    metrics_file: str | None


class WrappedJobs:
    """Holds the figures by history name. A job goes when its metrics file is deleted, the one way to retire it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known = store.read_records("facts", _Known, _PREFIX)

    def note(self, key: str, user: str, report: Report, *, has_metrics: bool) -> None:
        self._known[key] = _Known(figures_of(user, report), metrics_file(user, report["name"]) if has_metrics else None)
        self._store.put("facts", _PREFIX + key, msgspec.json.encode(self._known[key]))

    def figures(self, key: str) -> ProcedureFigures | None:
        return self._known[key].figures if key in self._known else None

    def keys(self) -> list[str]:
        return list(self._known)

    def forget_retired(self, textfile_dir: str) -> list[str]:
        retired = []
        with suppress(OSError):
            present = {None, *(os.listdir(textfile_dir) if self._known else ())}
            retired = [key for key, known in self._known.items() if known.metrics_file not in present]
        for key in retired:
            del self._known[key]
            self._store.delete("facts", _PREFIX + key)
        return retired
