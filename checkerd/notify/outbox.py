"""Stores notifications until they are delivered. A job's go to a notifier in order, in turn with other jobs'."""

import asyncio  # the store's commits and the sender's results are futures, which anyio cannot wait for
from collections.abc import Mapping
from contextlib import suppress
from typing import Protocol

import anyio
import msgspec
from anyio.abc import TaskGroup

from checkerd.notify.delivery_queue import Delivery, DeliveryQueue, Notification
from checkerd.notify.digest import joined
from checkerd.notify.notice import Notice
from checkerd.notify.sender import Sender, TryResult
from checkerd.notify.throttle import Throttle
from checkerd.store.database import StoreError
from checkerd.store.store import Store

_FIRST_PAUSE = 1.0
_LONGEST_PAUSE = 600.0
_PAUSE_DESPITE_ARRIVALS = 5.0
_GIVE_UP_AFTER = 7 * 86400.0
# After a long downtime, or with a clock that is wrong at boot, every notification looks old.
_SHORTEST_EFFORT = 3600.0
# While one waits for its last recipient or for a server that says it is busy, the job's later ones reach nobody.
_WAIT_FOR_THE_REST = 900.0
_FAILURES_BEFORE_OVERTAKING = 4
_WAIT_AT_CLOSE = 3.0
_DIGEST_QUIET = 2.0  # a digest is sent once nothing has been added to it for this long
_DIGEST_PATIENCE = 20.0  # or once it has waited this long in all
# A dead-man's switch takes a ping to mean "alive now".
SWITCHES = ("healthchecks", "zabbix")
_SUCCESS_IS_STALE_AFTER = 60.0
# These keep the last thing that they are told, so the order must hold.
_KEEP_A_STATE = (*SWITCHES, "pushgateway")


class OutboxOwner(Protocol):
    def destination_of(self, notifier: str) -> Mapping[str, object] | None:
        """Returns where a named notifier delivers now."""

    def note_try(self, notification: Notification, result: TryResult) -> None: ...

    def note_drop(self, notification: Notification, why: str, *, is_loss: bool) -> None:
        """Hears of a notification that is given up. It is no loss if nobody should get it any more."""

    def note_unreadable(self, why: str) -> None: ...


class Outbox:
    def __init__(self, store: Store, group: TaskGroup, owner: OutboxOwner) -> None:
        self._store = store
        self._group = group
        self._owner = owner
        self._queues: dict[tuple[str, ...], DeliveryQueue] = {}
        self._sender = Sender()
        self._throttle = Throttle()
        self._tries: set[asyncio.Future[TryResult]] = set()
        self._is_closed = False
        self._last_number = 0
        self.pending = 0
        for key, data in sorted(store.read_all("outbox").items()):
            self._last_number = int(key)
            try:
                opened = store.vault.open(data)
                self._enqueue(Delivery(msgspec.json.decode(opened, type=Notification), key, is_sealed=opened != data))
            except (StoreError, msgspec.DecodeError) as error:
                owner.note_unreadable(str(error))
                store.delete("outbox", key)

    def post(self, notification: Notification, *, sealed: bool) -> None:
        """Stores the notification with the next commit, and delivers it after that."""
        self._last_number += 1
        delivery = Delivery(notification, f"{self._last_number:015}", is_sealed=sealed)
        self._save(delivery)
        delivery.stored = self._store.commit()
        self._enqueue(delivery)

    def post_from_memory(self, notification: Notification) -> None:
        """Delivers the notification without the database, so it does not outlast the daemon."""
        self._enqueue(Delivery(notification, None, is_sealed=False))

    async def close(self) -> None:
        """Starts no more tries, and gives those under way a moment, since the next daemon would repeat them."""
        self._is_closed = True
        if self._tries:
            await asyncio.wait(self._tries, timeout=_WAIT_AT_CLOSE)

    def _enqueue(self, delivery: Delivery) -> None:
        notice = delivery.notification.notice
        # What is in memory must not wait behind a commit.
        about = ("", notice.digest_group, "stored" * bool(delivery.key)) if notice.digest_lines else notice.job.values()
        name = delivery.notification.notifier, *about
        if not (queue := self._queues.get(name)):
            queue = self._queues[name] = DeliveryQueue()
            self._group.start_soon(self._serve, name, queue)
        queue.deliveries.append(delivery)
        queue.has_grown.set()
        self.pending += 1
        while repeat := not notice.digest_lines and queue.find_repeat():
            earlier, later = repeat
            later.notification.notice.repeats += earlier.notification.notice.repeats + 1
            self._save(later)
            self._remove(queue, earlier)

    async def _serve(self, name: tuple[str, ...], queue: DeliveryQueue) -> None:
        pause = _FIRST_PAUSE
        while queue.deliveries:
            if queue.deliveries[0].notification.notice.digest_lines:
                await self._make_digest(queue)
            queue.has_grown = anyio.Event()
            if await self._try(queue, queue.deliveries[0]) or await self._try_to_overtake(queue):
                pause = _FIRST_PAUSE
                continue
            with anyio.move_on_after(pause):
                await anyio.sleep(_PAUSE_DESPITE_ARRIVALS)
                await queue.has_grown.wait()
            pause = min(2 * pause, _LONGEST_PAUSE)
        del self._queues[name]

    async def _make_digest(self, queue: DeliveryQueue) -> None:
        """Waits for more of the kind, and then joins into the first those that can go with it."""
        first = queue.deliveries[0]
        while first.time_queued < _DIGEST_PATIENCE and (left := _DIGEST_QUIET - queue.deliveries[-1].time_queued) > 0:
            await anyio.sleep(max(left, 0.01))
        if others := queue.take_for_digest():
            first.notification.notice = joined([each.notification.notice for each in (first, *others)])
            first.stored = others[-1].stored or first.stored
            self._save(first)
            for each in others:
                self._forget(each)

    async def _try_to_overtake(self, queue: DeliveryQueue) -> bool:
        """Tries the newest notification, since not every server says when it is the message that it will not take."""
        oldest, newest = queue.deliveries[0], queue.deliveries[-1]
        notification, is_suspect = oldest.notification, oldest.unexplained_failures >= _FAILURES_BEFORE_OVERTAKING
        if oldest is newest or not is_suspect or notification.kind in _KEEP_A_STATE:
            return False
        if notification.notice.reached or not await self._try(queue, newest):
            return False
        oldest.was_overtaken = True
        return True

    async def _try(self, queue: DeliveryQueue, delivery: Delivery) -> bool:
        """Returns whether the notification is done with, delivered or not."""
        notification, queue.being_sent = delivery.notification, delivery
        try:
            if delivery.stored:
                await asyncio.shield(delivery.stored)
            if not (destination := notification.destination or self._owner.destination_of(notification.notifier)):
                return self._drop(queue, delivery, "checkerd.yaml no longer has this notifier", is_loss=False)
            async with self._throttle.slot(
                notification.notifier, destination, is_repeat=queue.deliveries[0].failures > 0
            ):
                is_stale = delivery.age > _SUCCESS_IS_STALE_AFTER or (delivery.failures and len(queue.deliveries) > 1)
                if notification.kind in SWITCHES and notification.notice.is_healthy and is_stale:
                    return self._drop(queue, delivery, "a late success would hide trouble since", is_loss=False)
                result = await self._send(destination, notification.notice)
        finally:
            queue.being_sent = None
        return self._take_result(queue, delivery, result)

    async def _send(self, destination: Mapping[str, object], notice: Notice) -> TryResult:
        if self._is_closed:
            await anyio.sleep_forever()
        self._tries.add(result := asyncio.wrap_future(self._sender.send(destination, notice)))
        result.add_done_callback(self._tries.discard)
        return await result

    def _take_result(self, queue: DeliveryQueue, delivery: Delivery, result: TryResult) -> bool:
        notice = delivery.notification.notice
        self._owner.note_try(delivery.notification, result)
        if not result.problem:
            self._remove(queue, delivery)
            self._store.commit()
            return True
        delivery.failures += 1
        delivery.unexplained_failures += not result.is_busy or delivery.time_queued > _WAIT_FOR_THE_REST
        if delivery.was_overtaken:
            notice = delivery.notification.notice = notice.without_output()
        if len(result.reached) > len(notice.reached):
            notice.reached = result.reached
            self._save(delivery)
        if result.is_refusal or (notice.reached and delivery.time_queued > _WAIT_FOR_THE_REST):
            return self._drop(queue, delivery, result.problem, is_loss=True)
        if delivery.time_queued > _SHORTEST_EFFORT and delivery.is_surely_older_than(_GIVE_UP_AFTER):
            return self._drop(queue, delivery, f"a week of tries failed: {result.problem}", is_loss=True)
        return False

    def _save(self, delivery: Delivery) -> None:
        if delivery.key:
            data = msgspec.json.encode(delivery.notification)
            with suppress(StoreError):  # with no key to seal it, it is delivered from memory
                self._store.put("outbox", delivery.key, self._store.vault.seal(data) if delivery.is_sealed else data)

    def _drop(self, queue: DeliveryQueue, delivery: Delivery, why: str, *, is_loss: bool) -> bool:
        self._remove(queue, delivery)
        self._owner.note_drop(delivery.notification, why, is_loss=is_loss)
        return True

    def _remove(self, queue: DeliveryQueue, delivery: Delivery) -> None:
        queue.deliveries.remove(delivery)
        self._forget(delivery)

    def _forget(self, delivery: Delivery) -> None:
        self.pending -= 1
        if delivery.key:
            self._store.delete("outbox", delivery.key)
