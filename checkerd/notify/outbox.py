"""Notices that are stored and not yet delivered. A job's go to a notifier in order, in turn with other jobs'."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Protocol

import anyio
import msgspec
from anyio.abc import TaskGroup

from checkerd.notify.backlog import Backlog, Notification, Waiting
from checkerd.notify.notice import Notice
from checkerd.notify.sender import Result, Sender
from checkerd.notify.turns import Turns
from checkerd.store.database import StoreError
from checkerd.store.store import Store

_FIRST_PAUSE = 1.0
_LONGEST_PAUSE = 600.0
_PAUSE_BEFORE_NEWS = 5.0
_GIVE_UP_AFTER = 7 * 86400.0
# After a long downtime, or with a clock that is wrong at boot, every letter looks old.
_SHORTEST_EFFORT = 3600.0
# While a letter waits for its last recipient or for a server that says it is busy, the job's later ones reach nobody.
_WAIT_FOR_THE_REST = 900.0
_FAILURES_BEFORE_PASSING = 4
_WAIT_AT_CLOSE = 3.0
# A dead-man's switch takes a ping to mean "alive now".
SWITCHES = ("healthchecks", "zabbix")
_GOOD_NEWS_KEEPS = 60.0
# These keep the last thing that they are told, so the order must hold.
_KEEP_A_STATE = (*SWITCHES, "pushgateway")


class Owner(Protocol):
    def destination_of(self, notifier: str) -> Mapping[str, object] | None:
        """Returns where a named notifier delivers now."""

    def note_try(self, notification: Notification, result: Result) -> None: ...

    def note_drop(self, notification: Notification, why: str, *, is_loss: bool) -> None:
        """Hears of a letter that is given up. It is no loss if nobody should get it any more."""

    def note_unreadable(self, why: str) -> None: ...


class Outbox:
    def __init__(self, store: Store, group: TaskGroup, owner: Owner) -> None:
        self._store = store
        self._group = group
        self._owner = owner
        self._backlogs: dict[tuple[str, ...], Backlog] = {}
        self._sender = Sender()
        self._turns = Turns()
        self._tries: set[asyncio.Future[Result]] = set()
        self._is_closed = False
        self._last_number = 0
        self.pending = 0
        for key, data in sorted(store.read_all("outbox").items()):
            self._last_number = int(key)
            try:
                opened = store.vault.open(data)
                self._enter(Waiting(msgspec.json.decode(opened, type=Notification), key, is_sealed=opened != data))
            except (StoreError, msgspec.DecodeError) as error:
                owner.note_unreadable(str(error))
                store.delete("outbox", key)

    def post(self, notification: Notification, *, sealed: bool) -> None:
        """It is stored with the next commit, and delivered after that."""
        self._last_number += 1
        waiting = Waiting(notification, f"{self._last_number:015}", is_sealed=sealed)
        self._save(waiting)
        waiting.stored = self._store.commit()
        self._enter(waiting)

    def post_from_memory(self, notification: Notification) -> None:
        """It is delivered without the database, and so does not outlast the daemon."""
        self._enter(Waiting(notification, None, is_sealed=False))

    async def close(self) -> None:
        """Starts no more tries, and gives those under way a moment, since the next daemon would repeat them."""
        self._is_closed = True
        if self._tries:
            await asyncio.wait(self._tries, timeout=_WAIT_AT_CLOSE)

    def _enter(self, waiting: Waiting) -> None:
        name = waiting.notification.notifier, *waiting.notification.notice.job.values()
        if not (backlog := self._backlogs.get(name)):
            backlog = self._backlogs[name] = Backlog()
            self._group.start_soon(self._serve, name, backlog)
        backlog.notifications.append(waiting)
        backlog.has_news.set()
        self.pending += 1
        while repeat := backlog.find_repeat():
            earlier, later = repeat
            later.notification.notice.repeats += earlier.notification.notice.repeats + 1
            self._save(later)
            self._remove(backlog, earlier)

    async def _serve(self, name: tuple[str, ...], backlog: Backlog) -> None:
        pause = _FIRST_PAUSE
        while backlog.notifications:
            backlog.has_news.clear()
            if await self._try(backlog, backlog.notifications[0]) or await self._try_to_pass(backlog):
                pause = _FIRST_PAUSE
                continue
            with anyio.move_on_after(pause):
                await anyio.sleep(_PAUSE_BEFORE_NEWS)
                await backlog.has_news.wait()
            pause = min(2 * pause, _LONGEST_PAUSE)
        del self._backlogs[name]

    async def _try_to_pass(self, backlog: Backlog) -> bool:
        """Tries the newest letter, since not every server says when it is the message that it will not take."""
        oldest, newest = backlog.notifications[0], backlog.notifications[-1]
        notification, is_suspect = oldest.notification, oldest.unexplained_failures >= _FAILURES_BEFORE_PASSING
        if oldest is newest or not is_suspect or notification.kind in _KEEP_A_STATE:
            return False
        if notification.notice.reached or not await self._try(backlog, newest):
            return False
        oldest.was_passed = True
        return True

    async def _try(self, backlog: Backlog, waiting: Waiting) -> bool:
        """Returns whether the letter is done with, delivered or not."""
        notification, backlog.being_sent = waiting.notification, waiting
        try:
            if waiting.stored:
                await asyncio.shield(waiting.stored)
            if not (destination := notification.destination or self._owner.destination_of(notification.notifier)):
                return self._drop(backlog, waiting, "checkerd.yaml no longer has this notifier", is_loss=False)
            async with self._turns.take(
                notification.notifier, destination, is_repeat=backlog.notifications[0].failures > 0
            ):
                is_stale = waiting.age > _GOOD_NEWS_KEEPS or (waiting.failures and len(backlog.notifications) > 1)
                if notification.kind in SWITCHES and notification.notice.is_healthy and is_stale:
                    return self._drop(backlog, waiting, "a late success would hide trouble since", is_loss=False)
                result = await self._send(destination, notification.notice)
        finally:
            backlog.being_sent = None
        return self._take_result(backlog, waiting, result)

    async def _send(self, destination: Mapping[str, object], notice: Notice) -> Result:
        if self._is_closed:
            await anyio.sleep_forever()
        self._tries.add(result := asyncio.wrap_future(self._sender.send(destination, notice)))
        result.add_done_callback(self._tries.discard)
        return await result

    def _take_result(self, backlog: Backlog, waiting: Waiting, result: Result) -> bool:
        notice = waiting.notification.notice
        self._owner.note_try(waiting.notification, result)
        if not result.problem:
            self._remove(backlog, waiting)
            self._store.commit()
            return True
        waiting.failures += 1
        waiting.unexplained_failures += not result.is_busy or waiting.time_here > _WAIT_FOR_THE_REST
        if waiting.was_passed:
            notice = waiting.notification.notice = notice.without_output()
        if len(result.reached) > len(notice.reached):
            notice.reached = result.reached
            self._save(waiting)
        if result.is_refusal or (notice.reached and waiting.time_here > _WAIT_FOR_THE_REST):
            return self._drop(backlog, waiting, result.problem, is_loss=True)
        if waiting.time_here > _SHORTEST_EFFORT and waiting.is_surely_older_than(_GIVE_UP_AFTER):
            return self._drop(backlog, waiting, f"a week of tries failed: {result.problem}", is_loss=True)
        return False

    def _save(self, waiting: Waiting) -> None:
        if waiting.key:
            data = msgspec.json.encode(waiting.notification)
            with suppress(StoreError):  # with no key to seal it, it is delivered from memory
                self._store.put("outbox", waiting.key, self._store.vault.seal(data) if waiting.is_sealed else data)

    def _drop(self, backlog: Backlog, waiting: Waiting, why: str, *, is_loss: bool) -> bool:
        self._remove(backlog, waiting)
        self._owner.note_drop(waiting.notification, why, is_loss=is_loss)
        return True

    def _remove(self, backlog: Backlog, waiting: Waiting) -> None:
        backlog.notifications.remove(waiting)
        self.pending -= 1
        if waiting.key:
            self._store.delete("outbox", waiting.key)
