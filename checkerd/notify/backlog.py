"""The letters that wait for one job and one notifier."""

import asyncio
import time
from collections.abc import Iterable
from typing import Any

import msgspec

from checkerd.notify.notice import Notice

_MOST_LETTERS = 20


class Notification(msgspec.Struct):
    notifier: str
    kind: str
    # Only of a notifier written in a procedure. A named one's, with its credentials, stays in checkerd.yaml.
    destination: dict[str, Any] | None
    notice: Notice
    posted: float


class Waiting:
    """A letter and what this daemon knows of it. `key` is None for one that is only in memory."""

    def __init__(self, notification: Notification, key: str | None, *, is_sealed: bool) -> None:
        self.notification = notification
        self.key = key
        self.is_sealed = is_sealed
        self.stored: asyncio.Future[None] | None = None
        self.failures = 0
        self.unexplained_failures = 0  # for which the message itself may be to blame
        self.was_passed = False  # by a later one, which the notifier took
        self._entered = time.monotonic()
        self._age_at_entry = abs(time.time() - notification.posted)

    @property
    def time_here(self) -> float:
        return time.monotonic() - self._entered

    @property
    def age(self) -> float:
        """Ignores the wall clock's steps while this daemon runs."""
        return self._age_at_entry + self.time_here

    def is_surely_older_than(self, seconds: float) -> bool:
        """Also if this daemon started while the wall clock was far ahead."""
        return min(self.age, time.time() - self.notification.posted) > seconds

    @property
    def is_routine(self) -> bool:
        return self.notification.notice.is_healthy and self.notification.notice.event != "approval"


class Backlog:
    def __init__(self) -> None:
        self.notifications: list[Waiting] = []  # oldest first
        self.being_sent: Waiting | None = None
        self.has_news = asyncio.Event()

    def find_repeat(self) -> tuple[Waiting, Waiting] | None:
        """Returns a letter and a later one like it that can stand for both, if too many wait.

        Routine news goes first, and does not count against the rest.
        """
        if len(self.notifications) <= _MOST_LETTERS:
            return None
        routine = [each for each in self.notifications if each.is_routine]
        urgent = [each for each in self.notifications if not each.is_routine]
        # The first failure stays, since it says how the trouble began.
        first = next((each for each in urgent if each.notification.notice.event == "failure"), None)
        foldable = [each for each in urgent if each is not first] if len(urgent) > _MOST_LETTERS else []
        return self._first_repeat(routine) or self._first_repeat(foldable)

    def _first_repeat(self, notifications: Iterable[Waiting]) -> tuple[Waiting, Waiting] | None:
        earliest: dict[str, Waiting] = {}
        for each in notifications:
            if each is not self.being_sent and earliest.setdefault(each.notification.notice.event, each) is not each:
                return earliest[each.notification.notice.event], each
        return None
