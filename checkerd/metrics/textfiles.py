"""Keeps the textfile collector's files current. Procedures are spread over pages, so a run rewrites only its own."""

import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain
from typing import NoReturn

import anyio

from checkerd.metrics.daemon_metrics import Health, health_text
from checkerd.metrics.exposition import ProcedureFigures, procedures_text
from checkerd.metrics.files import replace_files
from checkerd.metrics.gauges import LabelledGauge, gauges_of, gauges_text

_PAGE_SIZE = 200
_PAGE_NAME = re.compile(r"checkerd-procedures-[0-9]+\.prom")
_WRITE_INTERVAL = 0.5
_LONGEST_INTERVAL = 2.0
_HEARTBEAT_INTERVAL = 1.4


@dataclass(eq=False)
class Textfiles:
    """Rewrites the pages of the procedures that were touched. `_figures` returns None for one that is gone."""

    _folder: str
    _figures: Callable[[str], ProcedureFigures | None]
    _health: Callable[[], Health]
    _on_fault: Callable[[str | None], None]
    _pages: list[dict[str, None]] = field(default_factory=list)
    _page_of: dict[str, int] = field(default_factory=dict)
    _stale: set[int] = field(default_factory=set)
    _gauges: dict[str, list[LabelledGauge]] = field(default_factory=dict)  # by procedure
    _are_gauges_stale: bool = False
    _is_folder_current: bool = False
    _pages_written: int = 0
    _written_at: float = 0.0
    _lock: anyio.Lock = field(default_factory=anyio.Lock)

    def touch(self, name: str) -> None:
        if name not in self._page_of:
            if not self._pages or len(self._pages[-1]) >= _PAGE_SIZE:
                self._pages.append({})
            self._pages[-1][name] = None
            self._page_of[name] = len(self._pages) - 1
        self._stale.add(self._page_of[name])

    async def keep_current(self) -> NoReturn:
        while True:
            began = time.monotonic()
            if self._stale or began - self._written_at >= _HEARTBEAT_INTERVAL:
                await self.write()
            # So that thousands of runs at once spend little of their time on figures that are about to change.
            await anyio.sleep(min(max(_WRITE_INTERVAL, 20 * (time.monotonic() - began)), _LONGEST_INTERVAL))

    async def write(self) -> None:
        async with self._lock:
            self._written_at = time.monotonic()
            try:
                await self._write_stale()
            except OSError as error:
                self._is_folder_current = False
                self._on_fault(f"cannot write the metrics in {self._folder}: {error.strerror}")
            else:
                self._on_fault(None)

    async def _write_stale(self) -> None:
        os.makedirs(self._folder, 0o755, exist_ok=True)
        rewrites_all = (
            not self._is_folder_current
            or sum(bool(_PAGE_NAME.fullmatch(name)) for name in os.listdir(self._folder)) < self._pages_written
        )
        stale, self._stale = range(len(self._pages)) if rewrites_all else sorted(self._stale), set()
        self._pages_written = len(self._pages)
        files = {"checkerd.prom": health_text(self._health())}
        for page in stale:
            files[f"checkerd-procedures-{page + 1}.prom"] = self._render(page)
            await anyio.lowlevel.checkpoint()
        if self._are_gauges_stale or rewrites_all:
            self._are_gauges_stale = False
            files["checkerd-gauges.prom"] = gauges_text(chain.from_iterable(self._gauges.values()))
        await anyio.to_thread.run_sync(_replace_pages, self._folder, files, rewrites_all)
        self._is_folder_current = True

    def _render(self, page: int) -> bytes:
        figures = {name: self._figures(name) for name in self._pages[page]}
        for name, found in figures.items():
            if found is None:
                del self._pages[page][name], self._page_of[name]
            if (gauges := gauges_of(found) if found else []) != self._gauges.get(name, []):
                self._gauges[name], self._are_gauges_stale = gauges, True
        return procedures_text(filter(None, figures.values()))


def _replace_pages(folder: str, files: dict[str, bytes], rewrites_all: bool) -> None:
    replace_files(folder, files)
    for name in os.listdir(folder) if rewrites_all else ():
        if _PAGE_NAME.fullmatch(name) and name not in files:
            os.unlink(f"{folder}/{name}")
