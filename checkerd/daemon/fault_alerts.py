"""Tells the default notifiers of each fault of the daemon's own that lasts, and of its end."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from checkerd.base.status import Status, Trigger
from checkerd.config.settings import Settings
from checkerd.daemon.active_faults import ActiveFaults
from checkerd.daemon.notifications import LOSS_PART, Notifications, known_notifiers
from checkerd.health.judge import one_line
from checkerd.language.notifiers import Notifier
from checkerd.notify.notice import DigestLine, Notice
from checkerd.notify.sender import Sender
from checkerd.runner.node_placement import Node
from checkerd.runner.shared_resources import Resources
from checkerd.store.task import Task

# So that a restart of PostgreSQL wakes nobody. It doubles while a fault keeps coming and going.
_FIRST_WAIT = 5.0
_LONGEST_WAIT = 600.0
_CALM_AFTER = 3600.0
_REPEAT_AFTER = 3600.0
_TOLD_FACT = "told-faults"
# Jobs stop for these. Each has a headline and an effect, for its start and for its end.
_STOPS_JOBS = {
    "database": (
        (
            "cannot write its database",
            "Until this is mended no command starts, and the outcomes of running ones wait, with their alerts.",
        ),
        ("writes its database again", "Jobs run again, and the alerts that waited are being sent."),
    ),
    "cluster": (
        (
            "is cut off from its cluster",
            "Tasks for other nodes wait, as do those that need the lease or a cluster lock, and run-on-vip ticks.",
        ),
        ("is back in its cluster", "What waited goes on, and the shared history is catching up."),
    ),
}


class _LastingFault:
    """Calls `send` once with a fault that lasts, and once more, with None, when it has stayed away."""

    def __init__(self, send: Callable[[str | None], None], *, is_told: bool) -> None:
        self._send = send
        self._fault: str | None = None
        self._is_told = is_told
        self._timer: asyncio.TimerHandle | None = None
        self._wait = _FIRST_WAIT
        self._told_at = 0.0

    def note(self, fault: str | None) -> None:
        self._fault = fault
        if self._timer and bool(fault) == self._is_told:
            self._timer.cancel()
            self._timer = None
        elif not self._timer and bool(fault) != self._is_told:
            if time.monotonic() - self._told_at > _CALM_AFTER:
                self._wait = _FIRST_WAIT
            self._timer = asyncio.get_running_loop().call_later(self._wait, self._tell)  # anyio has no timers

    def _tell(self) -> None:
        self._timer, self._is_told, self._told_at = None, bool(self._fault), time.monotonic()
        if not self._fault:
            self._wait = min(2 * self._wait, _LONGEST_WAIT)
        self._send(self._fault)


class FaultAlerts:
    """Stores which parts' faults have been told, so that a restart neither repeats one nor leaves out its end."""

    def __init__(self, resources: Resources, faults: ActiveFaults, notifications: Notifications) -> None:
        self._resources = resources
        self._faults = faults
        self._notifications = notifications
        self._told = msgspec.json.decode(resources.store.read_one("facts", _TOLD_FACT) or b"[]", type=set[str])
        self._lasting: dict[str, _LastingFault] = {}
        self._reminders: dict[tuple[str, str], asyncio.TimerHandle] = {}  # by part and notifier

    def start(self) -> None:
        """Begins to watch. Call it once the parts have met the faults that outlast a restart."""
        self._faults.reported.subscribe(self._note)
        self._faults.dismissed.subscribe(self._note_dismissed)
        for part in {*self._told, *self._faults.current}:
            self._note(part, self._faults.current.get(part))
        for part in self._told:
            for name, notifier in self._notifiers().items():
                self._plan_reminder(part, name, notifier)

    def _note(self, part: str, fault: str | None) -> None:
        if part not in self._lasting and (fault or part in self._told):
            self._lasting[part] = _LastingFault(partial(self._tell_all, part), is_told=part in self._told)
        if part in self._lasting:
            self._lasting[part].note(fault)

    def _note_dismissed(self, part: str) -> None:
        """Lets a fault that has been told stand until the part works again. A loss has no such end."""
        if part not in self._told or part.startswith(LOSS_PART):
            self._note(part, None)

    def _notifiers(self) -> dict[str, Notifier]:
        return self._notifications.resolve(self._resources.settings.defaults.config.notify)

    def _tell_all(self, part: str, fault: str | None) -> None:
        (self._told.add if fault else self._told.discard)(part)
        self._resources.store.put("facts", _TOLD_FACT, msgspec.json.encode(self._told))
        for name, notifier in self._notifiers().items():
            self._tell(part, fault, name, notifier)

    def _tell(self, part: str, fault: str | None, name: str, notifier: Notifier) -> None:
        # A notifier's own fault would reach it only once that was over, and a loss has no end to tell of.
        is_own, is_loss = part in (f"notifier {name}", LOSS_PART + name), part.startswith(LOSS_PART)
        notice = _notice(self._resources.node.name, part, fault, notifier)
        if notice and not is_own and (fault or not is_loss):
            from_memory = part == "database" or self._resources.store.fault is not None
            self._notifications.post(name, notifier, notice, from_memory=from_memory)
            self._plan_reminder(part, name, notifier)

    def _plan_reminder(self, part: str, name: str, notifier: Notifier) -> None:
        if timer := self._reminders.pop((part, name), None):
            timer.cancel()
        if notifier.remind and part in self._told:
            timer = asyncio.get_running_loop().call_later(notifier.remind, self._remind, part, name)
            self._reminders[part, name] = timer

    def _remind(self, part: str, name: str) -> None:
        if notifier := self._notifiers().get(name):
            if fault := self._faults.current.get(part):
                self._tell(part, fault, name, notifier)
            self._plan_reminder(part, name, notifier)


def tell_of_failed_start(settings: Settings, fault: str) -> None:
    """Tries once to notify, and blocks meanwhile. A daemon that keeps being restarted sends one message an hour."""
    told = Path(settings.places.runtime_dir, "database-alert")
    with suppress(OSError):
        if told.exists() and abs(time.time() - told.stat().st_mtime) < _REPEAT_AFTER:
            return
        told.touch(0o600)
        node, sender = Node(settings).name, Sender()
        notifiers = known_notifiers(settings, settings.defaults.config.notify)
        notices = ((each, _notice(node, "database", fault, each)) for each in notifiers)
        results = [sender.send(notifier.destination, notice) for notifier, notice in notices if notice]
        sender.dismiss()
        if all(result.result().problem for result in results):
            told.unlink()


def _notice(node: str, part: str, fault: str | None, notifier: Notifier) -> Notice | None:
    """Returns what the notifier is to hear of the fault or of its end, if anything."""
    events = notifier.reported_events
    event = "fault" if "fault" in events else "failure" if part in _STOPS_JOBS and "failure" in events else None
    # To a dead-man's switch, a recovery would say that a job has run.
    if not event or not (fault or ("recovery" in events and notifier.is_for_people)):
        return None
    kind = part.split()[0]
    usual = (f"has a fault ({kind})", ""), (f"has recovered from a fault ({kind})", "")
    headline, effect = _STOPS_JOBS.get(part, usual)[not fault]
    lines = [f"Host: {node}", fault and f"Error: {fault}", effect and f"\n{effect}", "\nTo see more: checker status"]
    status = Status.ERROR if fault else Status.SUCCESS
    task = Task.stand_in("checkerd", status, Trigger.DAEMON, node, error=fault)
    subject, plural = f"checkerd {headline} on {node}", f"faults of checkerd {'' if fault else 'are over '}on {node}"
    line = DigestLine(part, f"{subject}: {one_line(fault)}" if fault else subject, plural, plural)
    return Notice(
        event=event if fault else "recovery",
        job={"daemon": node, "part": part},
        run={**task.record()},
        subject=subject,
        message="\n".join(filter(None, lines)),
        digest_group="faults",
        digest_lines=[line] if notifier.is_for_people else [],
    )
