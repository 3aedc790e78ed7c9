"""Queues the notifications of one job for one notifier, and folds repeats together when too many wait."""

import time
from collections.abc import Awaitable, Iterable

import anyio
import msgspec

from checkerd.notify.notice import Notice

_MOST_QUEUED = 20


class Notification(msgspec.Struct):
    """Addresses a notice to a notifier. This is what the outbox stores."""

    notifier: str
    kind: str
    # Only of a notifier written in a procedure. A named one's, with its credentials, stays in checkerd.yaml.
    destination: dict[str, object] | None
    notice: Notice
    posted: float


class Delivery:
    """Tracks this daemon's tries at a notification. `key` is None for one that is only in memory."""

    def __init__(self, notification: Notification, key: str | None, *, is_sealed: bool) -> None:
        self.notification = notification
        self.key = key
        self.is_sealed = is_sealed
        self.stored: Awaitable[None] | None = None
        self.failures = 0
        self.unexplained_failures = 0  # for which the message itself may be to blame
        self.was_overtaken = False  # by a later one, which the notifier took
        self._queued_at = time.monotonic()
        self._age_when_queued = abs(time.time() - notification.posted)

    @property
    def time_queued(self) -> float:
        return time.monotonic() - self._queued_at

    @property
    def age(self) -> float:
        """Returns the seconds since it was posted, without the wall clock's steps while this daemon runs."""
        return self._age_when_queued + self.time_queued

    def is_surely_older_than(self, seconds: float) -> bool:
        """Asks both clocks, since this daemon may have started while the wall clock was far ahead."""
        return min(self.age, time.time() - self.notification.posted) > seconds

    @property
    def is_routine(self) -> bool:
        return self.notification.notice.is_healthy and self.notification.notice.event != "approval"


class DeliveryQueue:
    def __init__(self) -> None:
        self.deliveries: list[Delivery] = []  # oldest first
        self.being_sent: Delivery | None = None
        self.has_grown = anyio.Event()

    def find_repeat(self) -> tuple[Delivery, Delivery] | None:
        """Returns a delivery and a later one like it that can stand for both, if too many wait.

        Routine ones are folded first, and do not count against the rest.
        """
        if len(self.deliveries) <= _MOST_QUEUED:
            return None
        routine = [each for each in self.deliveries if each.is_routine]
        urgent = [each for each in self.deliveries if not each.is_routine]
        # The first failure stays, since it says how the trouble began.
        first = next((each for each in urgent if each.notification.notice.event == "failure"), None)
        foldable = [each for each in urgent if each is not first] if len(urgent) > _MOST_QUEUED else []
        return self._first_repeat(routine) or self._first_repeat(foldable)

    def take_for_digest(self) -> list[Delivery]:
        """Takes out and returns the deliveries that can go in one message with the first.

        Recoveries go apart from trouble, and a job's news stays in order, unless too many would be left.
        """
        first, *later = self.deliveries
        if first.notification.notice.reached:
            return []
        taken, left, held_back = [], [], set[str]()
        for each in later:
            about = {line.about for line in each.notification.notice.digest_lines}
            if each.is_routine == first.is_routine and held_back.isdisjoint(about):
                taken.append(each)
            else:
                left.append(each)
                held_back |= about
        if len(left) - len(held_back) > _MOST_QUEUED:
            taken, left = later, []
        self.deliveries = [first, *left]
        return taken

    def _first_repeat(self, deliveries: Iterable[Delivery]) -> tuple[Delivery, Delivery] | None:
        earliest: dict[str, Delivery] = {}
        for each in deliveries:
            if each is not self.being_sent and earliest.setdefault(each.notification.notice.event, each) is not each:
                return earliest[each.notification.notice.event], each
        return None
