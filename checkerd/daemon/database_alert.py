"""Tells the default notifiers, from memory, that a database cannot be used: this node's own, or its cluster's."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from checkerd.base.status import Status, Trigger
from checkerd.config.settings import Settings
from checkerd.language.notifiers import Notifier
from checkerd.notify.notice import Notice
from checkerd.notify.outbox import SWITCHES
from checkerd.notify.sender import Sender
from checkerd.runner.node_placement import Node
from checkerd.store.task import Task

# So that a restart of PostgreSQL wakes nobody. It doubles while a database keeps coming and going.
_FIRST_WAIT = 5.0
_LONGEST_WAIT = 600.0
_CALM_AFTER = 3600.0
_REPEAT_AFTER = 3600.0


class DatabaseAlert:
    """Calls `send` once with a fault that lasts, and once more, with None, when it has stayed away."""

    def __init__(self, send: Callable[[str | None], None]) -> None:
        self._send = send
        self._fault: str | None = None
        self._is_told = False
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


def known_notifiers(settings: Settings, wanted: Iterable[Notifier | str]) -> Iterator[Notifier]:
    return filter(None, (settings.notifiers.get(each) if isinstance(each, str) else each for each in wanted))


def wants(notifier: Notifier, notice: Notice) -> bool:
    # To a dead-man's switch, a success would say that a job has run.
    return notice.event in notifier.reported_events and not (notice.is_healthy and notifier.kind in SWITCHES)


def tell_of_failed_start(settings: Settings, fault: str) -> None:
    """Tries once to notify, and blocks meanwhile. A daemon that keeps being restarted sends one message an hour."""
    told = Path(settings.places.runtime_dir, "database-alert")
    with suppress(OSError):
        if told.exists() and abs(time.time() - told.stat().st_mtime) < _REPEAT_AFTER:
            return
        told.touch(0o600)
        notice, sender = database_notice(Node(settings).name, fault), Sender()
        notifiers = known_notifiers(settings, settings.defaults.config.notify)
        results = [sender.send(each.destination, notice) for each in notifiers if wants(each, notice)]
        sender.dismiss()
        if all(result.result().problem for result in results):
            told.unlink()


def database_notice(node: str, fault: str | None) -> Notice:
    if fault:
        subject = f"checkerd cannot write its database on {node}"
        effect = "Until this is mended no command starts, and the outcomes of running ones wait, with their alerts."
        message = f"Host: {node}\nError: {fault}\n\n{effect}\nTo see how it stands: checker status"
    else:
        subject = f"checkerd writes its database again on {node}"
        message = f"Host: {node}\n\nJobs run again, and the alerts that waited are being sent."
    return _notice(node, "database", fault, subject, message)


def cluster_notice(node: str, fault: str | None) -> Notice:
    if fault:
        subject = f"checkerd is cut off from its cluster on {node}"
        effect = "Tasks for other nodes wait, as do those that need the lease or a cluster lock, and run-on-vip ticks."
        message = f"Host: {node}\nError: {fault}\n\n{effect}\nTo see how it stands: checker status"
    else:
        subject = f"checkerd is back in its cluster on {node}"
        message = f"Host: {node}\n\nWhat waited goes on, and the shared history is catching up."
    return _notice(node, "cluster", fault, subject, message)


def _notice(node: str, part: str, fault: str | None, subject: str, message: str) -> Notice:
    task = Task.stand_in("checkerd", Status.ERROR if fault else Status.SUCCESS, Trigger.DATABASE, node)
    event, job = "failure" if fault else "recovery", {"daemon": node, "part": part}
    return Notice(event=event, job=job, run={**task.record()}, subject=subject, message=message)
