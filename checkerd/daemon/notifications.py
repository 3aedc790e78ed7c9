"""Turns the events of the daemon's tasks into notifications for the outbox."""

import asyncio
import time
from collections.abc import Iterable, Iterator, Mapping
from hashlib import blake2b

import msgspec
from anyio.abc import TaskGroup

from checkerd.config.settings import Settings
from checkerd.daemon.active_faults import ActiveFaults
from checkerd.language.notifiers import Notifier
from checkerd.log import log
from checkerd.notify.delivery_queue import Notification
from checkerd.notify.events import AlertState, TaskEvent, job_of, notices_for
from checkerd.notify.notice import Notice
from checkerd.notify.outbox import Outbox
from checkerd.notify.sender import TryResult
from checkerd.notify.wrapped import could_vouch_for_another
from checkerd.runner.event_topics import Topic
from checkerd.runner.shared_resources import Resources
from checkerd.store.task import Task

LOSS_PART = "notifier loss "  # and the notifier's name
_LOSS_SHOWN_FOR = 86400.0


class Notifications:
    def __init__(self, resources: Resources, group: TaskGroup, faults: ActiveFaults) -> None:
        self._resources = resources
        self._faults = faults
        self._states = resources.store.read_records("alerts", AlertState)
        self._loss_timers: dict[str, asyncio.TimerHandle] = {}  # anyio has no timers
        self.outbox = Outbox(resources.store, group, self)
        self.task_told = Topic[Task, str, str]()  # with the notifier's name, and the event

    def tell(
        self,
        task_event: TaskEvent,
        wanted: Iterable[Notifier | str],
        output: dict[str, str] | None = None,
    ) -> list[str]:
        """Posts the event's notifications, in the task's transaction. Returns the notifiers that were withheld."""
        withheld: list[str] = []
        if not (notifiers := self.resolve(wanted)):
            return withheld
        job = job_of(task_event.task)
        state = self._states.setdefault(job, AlertState())
        before = msgspec.json.encode(state)
        for name, notice in notices_for(task_event, notifiers, state).items():
            notice.output = output if notice.with_output else None
            if task_event.is_trusted or not could_vouch_for_another(notice, task_event, notifiers[name]):
                self.post(name, notifiers[name], notice)
                self.task_told.publish(task_event.task, name, notice.event)
            else:
                withheld.append(name)
        if msgspec.json.encode(state) != before:
            self.set_state(job, state)
        return withheld

    def post(self, name: str, notifier: Notifier, notice: Notice, *, from_memory: bool = False) -> None:
        destination = None if name in self._resources.settings.notifiers else notifier.destination
        notification = Notification(name, notifier.kind, destination, notice, time.time())
        if from_memory:
            self.outbox.post_from_memory(notification)
        else:
            self.outbox.post(notification, sealed=destination is not None and notifier.has_credentials)

    def forget_failures_told(self, job: str) -> None:
        """Makes the job's next failure a new one, which `remind` does not hold back."""
        if (state := self._states.get(job)) and state.alerted_at:
            self.set_state(job, msgspec.structs.replace(state, alerted_at={}, clock=None))

    def state_of(self, job: str) -> AlertState | None:
        return self._states.get(job)

    def set_state(self, job: str, state: AlertState) -> None:
        """Stores what the job's notifiers have been told, by this node or another."""
        self._states[job] = state
        self._resources.store.put("alerts", job, msgspec.json.encode(state))

    def resolve(self, wanted: Iterable[Notifier | str]) -> dict[str, Notifier]:
        named, notifiers = self._resources.settings.notifiers, {}
        for number, each in enumerate(wanted):
            if isinstance(each, Notifier):
                digest = blake2b(msgspec.json.encode((each.destination, number)), digest_size=4).hexdigest()
                notifiers[f"{each.kind} {digest}"] = each
            elif each in named:
                notifiers[each] = named[each]
            else:
                log.error("checkerd.yaml has no such notifier", notifier=each)
        return notifiers

    def has_pushgateway(self, wanted: Iterable[Notifier | str]) -> bool:
        return any(notifier.pushgateway for notifier in known_notifiers(self._resources.settings, wanted))

    def forget_faults(self) -> None:
        """Clears the notifiers' faults, since a reload may have mended or removed those notifiers."""
        for part in [part for part in self._faults.current if part.startswith("notifier ")]:
            self._faults.dismiss(part)

    def destination_of(self, notifier: str) -> Mapping[str, object] | None:
        found = self._resources.settings.notifiers.get(notifier)
        return found.destination if found else None

    def note_try(self, notification: Notification, result: TryResult) -> None:
        name, subject = notification.notifier, notification.notice.subject
        self._faults.report(f"notifier {name}", result.problem and f"cannot notify '{name}': {result.problem}")
        if result.left_out_because and not result.problem:
            log.warning("notification sent without output", notifier=name, subject=subject, why=result.left_out_because)

    def note_drop(self, notification: Notification, why: str, *, is_loss: bool) -> None:
        name, notice = notification.notifier, notification.notice
        log.warning("notification dropped", notifier=name, subject=notice.subject, why=why)
        if not is_loss:
            return
        self._faults.dismiss(f"notifier {name}")
        subject = " ".join((notice.subject_without_output or notice.subject).split())[:200]
        self._show_loss(name, f"cannot notify '{name}', so \"{subject}\" was dropped: {why}")
        # Or `remind` would keep the notifier quiet about a failure that it never heard of.
        job, is_unheard = "/".join(notice.job.values()), notice.event == "failure" and not notice.reached
        if is_unheard and (state := self._states.get(job)) and state.alerted_at.pop(name, None):
            self.set_state(job, state)

    def note_unreadable(self, why: str) -> None:
        self._show_loss("in a procedure", f"a notification that was waiting is lost: {why}")

    def _show_loss(self, name: str, problem: str) -> None:
        """Shows a lost notification as a fault of its own, since the next delivery does not make up for it."""
        part = LOSS_PART + name
        self._faults.report(part, f"{problem}; `checker reload` clears this fault")
        if timer := self._loss_timers.get(name):
            timer.cancel()
        loop = asyncio.get_running_loop()
        self._loss_timers[name] = loop.call_later(_LOSS_SHOWN_FOR, self._faults.report, part, None)


def known_notifiers(settings: Settings, wanted: Iterable[Notifier | str]) -> Iterator[Notifier]:
    return filter(None, (settings.notifiers.get(each) if isinstance(each, str) else each for each in wanted))
