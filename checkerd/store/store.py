"""Gathers the changes of many runs and commits them together, off the event loop."""

import asyncio
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any, TypeVar

import msgspec

from checkerd.store.database import Changes, StoreError
from checkerd.store.sqlite import SqliteDatabase
from checkerd.store.vault import Vault

_AUTO_COMMIT_DELAY = 0.2
_RETRY_DELAY = 1.0
T = TypeVar("T")


@dataclass(slots=True)
class _Batch:
    changes: Changes = field(default_factory=dict)
    waiters: list[tuple[asyncio.Future[None], bool]] = field(default_factory=list)  # each with `patient`
    afterwards: list[Callable[[], object]] = field(default_factory=list)


class Store:
    """Commits changes made with no `await` between them in one transaction, and retries a commit that fails."""

    def __init__(self, database: SqliteDatabase, vault: Vault, on_fault: Callable[[str | None], None]) -> None:
        self._loop = asyncio.get_running_loop()  # not anyio, since callers that cannot await ask for commits
        self.database = database
        self.vault = vault
        self._on_fault = on_fault
        self._next = _Batch()
        self._collectors: dict[Callable[[], None], None] = {}
        self._is_busy = self._has_timer = False
        self._batches: SimpleQueue[_Batch] = SimpleQueue()
        self._followers: list[Callable[[Changes], None]] = []
        self._callback_faults: dict[str, str] = {}  # by the callback's name
        self.fault: str | None = None  # why the last commit failed
        threading.Thread(target=self._write_batches, name="store", daemon=True).start()

    def put(self, table: str, *row: Any) -> None:
        self._next.changes.setdefault(table, {})[row[0]] = row
        self._commit_soon()

    def delete(self, table: str, key: Any) -> None:
        self._next.changes.setdefault(table, {})[key] = None
        self._commit_soon()

    def before_commit(self, collector: Callable[[], None]) -> None:
        """Has `collector` put its rows at the last moment, once however often it asks.

        If it raises, that shows as a fault and the commit goes on without its rows.
        """
        self._collectors[collector] = None
        self._commit_soon()

    def after_commit(self, action: Callable[[], object]) -> None:
        self._next.afterwards.append(action)

    def follow(self, follower: Callable[[Changes], None]) -> None:
        """Has `follower` called with the changes of every commit, before those who wait for the commit go on."""
        self._followers.append(follower)

    def commit(self, *, patient: bool = True) -> asyncio.Future[None]:
        """Returns a future that is done once all changes so far are stored. Unless `patient`, one failure ends it."""
        done = self._loop.create_future()
        self._next.waiters.append((done, patient))
        if not self._is_busy:
            self._is_busy = True
            self._loop.call_soon(self._begin)
        return done

    async def commit_or_refuse(self) -> None:
        """Commits a change that is already in force, or raises a StoreError that says so."""
        try:
            await self.commit(patient=False)
        except StoreError as error:
            raise StoreError(f"the change is in force, but would be lost in a restart: {error}") from None

    def read_all(self, table: str, prefix: str = "") -> dict[str, bytes]:
        """Returns the entries whose keys start with the prefix, under the rest of their keys. It blocks."""
        return {key[len(prefix) :]: data for key, data in self.database.entries_now(table, prefix).items()}

    def read_records(self, table: str, record: type[T], prefix: str = "") -> dict[str, T]:
        """Returns the table's entries, decoded. It blocks, so it is for start-up."""
        return {key: msgspec.json.decode(data, type=record) for key, data in self.read_all(table, prefix).items()}

    def read_one(self, table: str, key: str) -> bytes | None:
        """Returns the entry, if there is one. It blocks, so it is for start-up."""
        return self.database.entries_now(table, key).get(key)

    def _commit_soon(self) -> None:
        if not self._has_timer:
            self._has_timer = True
            self._loop.call_later(_AUTO_COMMIT_DELAY, self._on_timer)

    def _on_timer(self) -> None:
        self._has_timer = False
        if self._collectors or self._next.changes:
            self.commit()

    def _begin(self) -> None:
        collectors, self._collectors = self._collectors, {}
        for collect in collectors:
            self._call(collect)
        batch, self._next = self._next, _Batch()
        self._batches.put(batch)

    def _write_batches(self) -> None:
        while True:
            batch, fault = self._batches.get(), None
            try:
                self.database.write(batch.changes)
            except Exception as error:  # whatever it is, somebody is waiting to hear
                fault = str(error)
            self._loop.call_soon_threadsafe(self._end, batch, fault)

    def _end(self, batch: _Batch, fault: str | None) -> None:
        if fault != self.fault:
            self.fault = fault
            self._report_fault()
        if fault:
            self._keep_for_retry(batch, fault)
            self._loop.call_later(_RETRY_DELAY, self._begin)
            return
        for follower in self._followers:
            follower(batch.changes)
        for done, _ in batch.waiters:
            if not done.done():
                done.set_result(None)
        # Behind the runs just woken: they start commands first, and what they store next joins this commit.
        self._loop.call_soon(self._after_success, batch)

    def _after_success(self, batch: _Batch) -> None:
        if self._next.waiters:
            self._begin()
        else:
            self._is_busy = False
        for action in batch.afterwards:
            self._call(action)

    def _call(self, callback: Callable[[], object]) -> None:
        """Calls it so that its error cannot hold up a commit. The fault lasts until it next succeeds."""
        name = getattr(callback, "__qualname__", "a callback")
        try:
            callback()
        except Exception as error:
            self._callback_faults[name] = f"some changes could not be stored, since {name} failed: {error!r}"
            self._report_fault()
        else:
            if self._callback_faults.pop(name, None):
                self._report_fault()

    def _report_fault(self) -> None:
        self._on_fault(self.fault or next(iter(self._callback_faults.values()), None))

    def _keep_for_retry(self, failed: _Batch, fault: str) -> None:
        newer, self._next = self._next, failed
        for table, rows in newer.changes.items():
            failed.changes.setdefault(table, {}).update(rows)
        failed.afterwards += newer.afterwards
        waiters, failed.waiters = failed.waiters + newer.waiters, []
        for done, patient in waiters:
            if patient:
                failed.waiters.append((done, patient))
            elif not done.done():
                done.set_exception(StoreError(fault))
