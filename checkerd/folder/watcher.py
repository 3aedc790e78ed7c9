"""Notices changes to the procedures folder: by inotify, and by looking where no event can tell."""

import asyncio
import errno
import os
import time
from collections.abc import Collection
from contextlib import suppress
from typing import NoReturn

import anyio
from inotify_simple import INotify, flags

from checkerd.folder.procedure_folder import ProcedureFolder
from checkerd.log import log

_EVENTS = (
    flags.CLOSE_WRITE | flags.CREATE | flags.DELETE | flags.MOVE_SELF | flags.MOVED_FROM | flags.MOVED_TO | flags.ATTRIB
)
# Long enough for an editor to replace a file, or a script to append its lines.
_QUIET_TIME = 0.15
_POLL_INTERVAL = 0.5
_LINKS_PER_POLL = 100
# For changes that raise no event: from another host on NFS, or through a hard link.
_SCAN_INTERVAL = 60.0
_SCAN_INTERVAL_WITHOUT_EVENTS = 2.0
_FILES_IN_A_ROW = 100
# The kernel's own words for these speak of open files and of disk space.
_LIMITS = {
    errno.EMFILE: "fs.inotify.max_user_instances, or the limit of open files, is reached",
    errno.ENOSPC: "fs.inotify.max_user_watches is reached",
}


class Watcher:
    def __init__(self, folder: ProcedureFolder) -> None:
        self._folder = folder
        self._inotify: INotify | None = None
        self._watched: tuple[int, int] | None = None
        self._is_polling = False
        self._scan_at = 0.0
        self._changed_at: dict[str, float] = {}
        self._links_to_poll: list[str] = []
        self._has_other_event = False
        self._event = anyio.Event()

    async def scan(self) -> None:
        if not self._folder.is_usable():
            return
        with suppress(OSError):
            self._watch()
            self._scan_at = time.monotonic() + (_SCAN_INTERVAL if self._inotify else _SCAN_INTERVAL_WITHOUT_EVENTS)
            await self._refresh(self._folder.all_names())

    async def catch_up(self) -> None:
        """Scans the folder, first waiting for files saved a moment ago to settle, as after a deploy."""
        if self._changed_at:
            await anyio.sleep(_QUIET_TIME)
            await self._take_settled()
        await self.scan()

    async def run(self) -> NoReturn:
        while True:
            with anyio.move_on_after(_QUIET_TIME / 3 if self._changed_at else _POLL_INTERVAL):
                await self._event.wait()
                self._event = anyio.Event()
                await anyio.sleep(0.02)
            if self._folder.is_usable():
                await self._look()
            else:
                self._watched, self._changed_at = None, {}

    async def _look(self) -> None:
        now = time.monotonic()
        if self._identity() != self._watched or now >= self._scan_at:
            await self.scan()
        await self._take_settled()
        # A ConfigMap changes all its files by renaming one hidden link.
        count = len(self._folder.links) if self._has_other_event else _LINKS_PER_POLL
        if self._has_other_event or not self._links_to_poll:
            self._links_to_poll, self._has_other_event = list(self._folder.links), False
        links, self._links_to_poll = self._links_to_poll[:count], self._links_to_poll[count:]
        await self._refresh([*links, *self._folder.unsettled])

    async def _take_settled(self) -> None:
        settled = [name for name, moment in self._changed_at.items() if time.monotonic() - moment >= _QUIET_TIME]
        for name in settled:
            del self._changed_at[name]
        await self._refresh(settled, reread=True)

    async def _refresh(self, names: Collection[str], *, reread: bool = False) -> None:
        for number, name in enumerate(names):
            if number % _FILES_IN_A_ROW == _FILES_IN_A_ROW - 1:
                await anyio.lowlevel.checkpoint()
                if not self._folder.is_usable():
                    return
            if name not in self._changed_at:
                self._folder.refresh(name, reread=reread)

    def _identity(self) -> tuple[int, int] | None:
        with suppress(OSError):
            status = os.stat(self._folder.path)
            return status.st_dev, status.st_ino
        return None

    def _watch(self) -> None:
        if (identity := self._identity()) == self._watched and self._inotify:
            return
        loop = asyncio.get_running_loop()  # for a callback, so that events are noted during a scan too
        if self._inotify:
            loop.remove_reader(self._inotify)
            self._inotify.close()
        self._inotify, self._watched = None, identity
        try:
            inotify = INotify(nonblocking=True)
            inotify.add_watch(self._folder.path, _EVENTS)
        except OSError as error:
            if not self._is_polling:
                problem = _LIMITS.get(error.errno or 0, error.strerror)
                log.warning("cannot use inotify, so the folder is polled", problem=problem)
        else:
            if self._is_polling:
                log.info("inotify works again")
            self._inotify = inotify
            loop.add_reader(inotify, self._take_events, inotify)
        self._is_polling = not self._inotify

    def _take_events(self, inotify: INotify) -> None:
        for event in inotify.read(timeout=0):
            names = self._folder.note_files([event.name])
            self._changed_at.update(dict.fromkeys(names, time.monotonic()))
            self._has_other_event |= not names
            # An overflow, or the folder itself went: its inode number may be in use again.
            if not event.name:
                self._watched = None
        self._event.set()
