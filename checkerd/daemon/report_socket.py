"""Serves report.sock, which is open to every user. It takes a wrapped job's report, under the sender's uid."""

import asyncio
import os
import re
import time
from collections import Counter

import anyio
import msgspec

from checkerd.api.report import MAX_REPORT_BYTES, Report
from checkerd.base.errors import Refused, suggestion
from checkerd.base.ids import TASK_ID
from checkerd.base.sockets import peer_uid
from checkerd.base.status import Status
from checkerd.base.users import user_name
from checkerd.daemon.notifications import Notifications
from checkerd.daemon.state_notifications import StateNotifications
from checkerd.log import log
from checkerd.notify.wrapped import task_event_of
from checkerd.runner.runner import Runner
from checkerd.service.health.job_health import JobHealth
from checkerd.service.wrapped_jobs import WrappedJobs
from checkerd.service.wrapped_states import LAST_TIME, LONGEST_TEXT, STATUSES, is_plausible
from checkerd.store.database import StoreError

_CONNECTIONS_PER_USER = 32
_READ_LIMIT = 5.0
# Each user has an allowance that refills. A report costs 1, and 1 more for each 100 kB.
_ALLOWANCE = 1000.0
_REFILL_PER_SECOND = 10.0
_BYTES_PER_UNIT = 100_000
_JOBS_PER_USER = 1000


class ReportSocket:
    def __init__(
        self,
        runner: Runner,
        notifications: Notifications,
        states: StateNotifications,
        wrapped: WrappedJobs,
        health: JobHealth,
    ) -> None:
        self._states = states
        self._health = health
        self._runner = runner
        self._resources = runner.resources
        self._notifications = notifications
        self._wrapped = wrapped
        self._connections: Counter[int] = Counter()
        self._allowances: dict[int, tuple[float, float]] = {}
        self._jobs: dict[int, set[str]] = {}

    def protocol(self) -> asyncio.Protocol:
        # asyncio, since the listener hands its connections to a protocol.
        return asyncio.StreamReaderProtocol(asyncio.StreamReader(), self._serve)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        uid = peer_uid(writer.get_extra_info("socket"))
        self._connections[uid] += 1
        try:
            if self._connections[uid] > _CONNECTIONS_PER_USER and uid != 0:
                raise Refused("this user has too many connections open")
            self._charge(uid, 1)
            with anyio.fail_after(_READ_LIMIT):
                line = await self._read_line(reader, uid)
            answer = await self._take(msgspec.json.decode(line, type=Report), uid)
        except (Refused, msgspec.DecodeError, ValueError, OSError, RecursionError) as error:
            answer = {"error": str(error) or "no report came in time"}
        finally:
            self._connections[uid] -= 1
        writer.write(msgspec.json.encode(answer) + b"\n")
        writer.close()

    async def _read_line(self, reader: asyncio.StreamReader, uid: int) -> bytearray:
        """Reads one line, charging for it as it comes, so that unfinished reports cannot fill the memory."""
        line = bytearray()
        while not line.endswith(b"\n") and (piece := await reader.read(MAX_REPORT_BYTES)):
            line += piece
            self._charge(uid, len(piece) / _BYTES_PER_UNIT)
            if len(line) > MAX_REPORT_BYTES:
                raise Refused(f"the report is over the limit of {MAX_REPORT_BYTES >> 20} MiB")
        return line

    def _charge(self, uid: int, cost: float) -> None:
        left, since = self._allowances.get(uid, (_ALLOWANCE, time.monotonic()))
        left = min(left + (time.monotonic() - since) * _REFILL_PER_SECOND, _ALLOWANCE)
        if left < 1 and uid != 0:
            raise Refused("this user is sending too many reports")
        self._allowances[uid] = left - cost, time.monotonic()

    async def _take(self, report: Report, uid: int) -> dict[str, object]:
        """Records the report. The answer names the events notified from here, so the wrapper need not print them."""
        settings, store = self._resources.settings, self._resources.store
        self._check(report, uid)
        if store.fault:
            raise StoreError("the daemon cannot write its database")
        if self._runner.known([report["task"]]):
            raise Refused("a task with this id exists")
        user = user_name(uid)
        wanted = settings.defaults.config.notify if report["notify"] is None else report["notify"]
        for name in report["notify"] or ():
            if name not in settings.notifiers:
                raise Refused(f"unknown notifier '{name}'{suggestion(name, settings.notifiers)}")
        key = f"{report['name']}/{user}"
        self._wrapped.note(key, uid, report)
        self._health.apply_acknowledgement(key)
        task_event = task_event_of(report, user, self._resources.node.name)
        task_event.is_trusted = uid in (0, os.geteuid())
        if report["status"] == Status.SKIPPED:
            task_event = self._states.with_miss(task_event)
        if report["status"] != Status.RUNNING:
            task_event.task.seq = self._resources.history.next_seq()
            self._resources.history.put_ended(task_event.task)
            log.info("wrapped job ended", job=report["name"], user=user, status=report["status"])
        withheld = self._notifications.tell(task_event, wanted, report["output"])
        await store.commit(patient=False)
        has_metrics = bool((figures := self._health.figures(key)) and await self._wrapped.write_metrics(figures))
        self._health.touch(key)
        events = {event for each in self._notifications.resolve(wanted).values() for event in each.reported_events}
        answer = {"events": sorted(events), "has_metrics": has_metrics, "withheld": withheld}
        at = self._health.memories.acknowledged_at(key, self._health.now())
        return answer | {"acknowledged_at": at, "acknowledged_task": self._wrapped.acknowledged_task(key)}

    def _check(self, report: Report, uid: int) -> None:
        if not _is_plausible(report):
            raise Refused("this is not a report that checker-wrap would send")
        jobs = self._jobs.setdefault(uid, set())
        if report["name"] not in jobs and len(jobs) >= _JOBS_PER_USER and uid != 0:
            raise Refused(f"this user has reported over {_JOBS_PER_USER} jobs; give them a --name that stays the same")
        jobs.add(report["name"])


def _is_plausible(report: Report) -> bool:
    name, times = report["name"], (report["started"], report["finished"], report["duration"])
    texts = report["command"], report["error"], report["log_dir"], report["missed_because"], report["subject"]
    return (
        bool(re.fullmatch(TASK_ID, report["task"]))
        and (name.isprintable() and 0 < len(name) <= 200 and "/" not in name)
        and report["status"] in STATUSES
        and is_plausible(report["state"])
        and (report["finished"] is None) == (report["status"] == Status.RUNNING)
        and report["output"].keys() <= {"stdout", "stderr"}
        and len(report["notify"] or ()) <= _JOBS_PER_USER
        and all(len(text or "") <= LONGEST_TEXT for text in (*texts, report["state_file"]))
        and all(0 <= (number or 0) < LAST_TIME for number in times)
    )
