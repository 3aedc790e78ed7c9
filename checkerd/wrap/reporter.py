"""Reports a run's start and end: to the daemon if there is one, and otherwise to the textfile and the notifiers."""

import os
import shlex
import time
from collections.abc import Callable
from functools import partial

from checkerd.api.report import Report, write_metrics
from checkerd.base.status import FAILED, Status
from checkerd.base.syscalls import close_from
from checkerd.base.users import user_name
from checkerd.config.places import Places, config_mentions, runtime_dirs
from checkerd.metrics.series import LastRun, Series, count, note_run
from checkerd.process.printable_output import output_tails
from checkerd.process.protocol import Outcome
from checkerd.wrap.journal import DaemonAnswer, Journal, journal_path
from checkerd.wrap.options import Options
from checkerd.wrap.state_file import JobState, StateFile
from checkerd.wrap.warnings import tolerating, warn

_DAEMON_LIMIT = 5.0


class Reporter:
    def __init__(self, options: Options, places: Places, journal: Journal) -> None:
        self._options = options
        self._places = places
        self._journal = journal
        self._task_id = journal.facts["task"]
        self._started = journal.facts["started"]
        self._start_sent: int | None = None  # a pipe that ends when the notices of the start have gone
        self._user = user_name(os.geteuid())
        paths = (f"{folder}/report.sock" for folder in runtime_dirs(options.config, places))
        self._sockets = list(filter(os.path.exists, paths))
        self._has_notifiers = config_mentions(options.config, b"notif")

    def report(
        self,
        status: Status,
        error: str | None = None,
        outcome: Outcome | None = None,
        missed_because: str | None = None,
    ) -> None:
        with tolerating(f"report that the job is {status}{f' ({error})' if error else ''}"):
            self._send(self._draft(status, error, outcome or {}, missed_because), outcome or {})

    def _send(self, report: Report, outcome: Outcome) -> None:
        status, notifier = report["status"], None
        # One at a time, so that overlapping runs leave the newest figures in the textfile.
        with StateFile(self._places.wrap_dir, self._options.name, JobState()) as state:
            answer = self._count_and_hand_over(report, outcome, state)
            for name in answer.get("withheld", ()):
                if status == Status.SUCCESS and name in self._options.notify:
                    warn(f"'{name}' takes a success only from root; put a notifier of your own in your checkerd.yaml")
            if not answer.get("has_metrics"):
                with tolerating("write the job's metrics"):
                    _make_public_folder(self._places.textfile_dir)
                    write_metrics(self._places.textfile_dir, self._user, report)
            with_config = bool(self._has_notifiers or self._options.notify) and not answer.get("has_our_notifiers")
            is_trouble = status in FAILED or report["missed_because"]
            if with_config or is_trouble or (status == Status.SUCCESS and self._options.zabbix_item):
                from checkerd.wrap.notifications import WrapperNotifier

                notifier = WrapperNotifier(self._options, self._user, with_config=with_config)
                notices = notifier.choose(report, state)
        if notifier and status != Status.RUNNING:
            if self._start_sent is not None:
                os.read(self._start_sent, 1)
            notifier.deliver(report, notices, answer.get("events", []))
            notifier.forget_undelivered(state)
        elif notifier and notices:
            self._start_sent = _in_background(partial(notifier.deliver, report, notices, []))

    def _draft(self, status: Status, error: str | None, outcome: Outcome, missed_because: str | None) -> Report:
        log_dir = self._journal.facts.get("log_dir")
        has_output = "log_sizes" in outcome or "log_error" in outcome
        is_output_wanted = status in FAILED or (has_output and bool(self._sockets or self._has_notifiers))
        output = output_tails(log_dir, self._options.tail) if log_dir and is_output_wanted else {}
        if "log_error" in outcome and outcome.get("stderr_tail"):
            output["stderr"] = outcome["stderr_tail"]
        return Report(
            task=self._task_id,
            name=self._options.name,
            command=_clean(shlex.join(self._options.command)),
            status=status,
            error=error and _clean(error),
            started=self._started,
            finished=None if status == Status.RUNNING else time.time(),
            duration=outcome.get("seconds"),
            log_dir=log_dir and _clean(log_dir),
            has_output=has_output,
            output=output,
            missed_because=missed_because,
            subject=self._options.subject and _clean(self._options.subject),
            failures_before=0,
            is_count_kept=False,
            series={},
            running_since=[],
            next_run=self._next_run(),
            notify=self._options.notify or ([] if self._options.mail else None),
        )

    def _count_and_hand_over(self, report: Report, outcome: Outcome, state: StateFile[JobState]) -> DaemonAnswer:
        """Returns the daemon's answer. What a killed wrapper has already done of this is not done again."""
        done, has_ended = self._journal.facts, report["finished"] is not None
        series = state.content.setdefault("series", {})
        before = done.get("before") or (series.get("consecutive_failures", 0), state.content.get("alerts", {}))
        # The alerts go back to what they were, or a notice that was chosen and never sent would count as sent.
        report["failures_before"], state.content["alerts"] = before
        if has_ended and ("before" not in done or self._task_id in state.content.get("running", {})):
            self._journal.note(before=before)
            self._count(report, outcome, series)
        running = state.content["running"] = {
            task: since
            for task, since in state.content.get("running", {}).items()
            if task != self._task_id and os.path.exists(journal_path(self._places.wrap_dir, report["name"], task))
        } | ({} if has_ended else {self._task_id: self._started})
        report["series"], report["running_since"] = series, list(running.values())
        report["is_count_kept"] = state.save()
        if not has_ended:
            return self._hand_to_daemon(report)
        answer = done.get("answer") or self._hand_to_daemon(report)
        self._journal.note(answer=answer)
        return answer

    def _count(self, report: Report, outcome: Outcome, series: Series) -> None:
        count(series, report["status"])
        if report["status"] != Status.SKIPPED:
            run = LastRun(
                task=self._task_id,
                status=report["status"],
                finished=report["finished"] or 0,
                duration=round(outcome.get("seconds", 0), 6),
                cpu_seconds=outcome.get("cpu_seconds", 0),
                max_rss_bytes=outcome.get("max_rss_bytes", 0),
            )
            note_run(series, run)

    def _next_run(self) -> float | None:
        if self._options.schedule:
            from checkerd.language.calendar import Calendar, read_calendar_text

            with tolerating("use --schedule"):
                calendar = Calendar.of(read_calendar_text(self._options.schedule), os.environ.get("CRON_TZ"))
                tick = calendar.next_after(time.time())
                return tick and tick + self._options.start_delay[1]  # it reports only once its delay is over
            self._options.schedule = None
        return None

    def _hand_to_daemon(self, report: Report) -> DaemonAnswer:
        """Returns the daemon's answer, which is empty if no daemon took the report."""
        for path in self._sockets:
            from checkerd.base import sockets

            # The system's daemon does not know the notifiers in a user's own config.
            has_ours = not self._has_notifiers or os.path.dirname(path) == self._places.runtime_dir
            try:
                with sockets.connect(path) as connection:
                    connection.settimeout(_DAEMON_LIMIT)
                    channel = sockets.Channel(connection)
                    channel.send(report if has_ours or not self._options.notify else {**report, "notify": []})
                    while not (answers := channel.receive()):
                        pass
            except (ConnectionRefusedError, FileNotFoundError):
                continue
            except (OSError, EOFError) as error:
                answers = [{"error": str(error) or "it closed the connection"}]
            if "error" not in answers[0]:
                answer: DaemonAnswer = answers[0]
                return answer | {"has_our_notifiers": has_ours}
            warn(f"the daemon did not take the report: {answers[0]['error']}")
        return {}


def _in_background(work: Callable[[], None]) -> int:
    """Does the work in a fork, and returns a pipe that ends with it. The fork is no child, and holds no lock."""
    ended, alive = os.pipe()
    if (child := os.fork()) == 0:
        try:
            if os.fork() == 0:
                os.closerange(3, alive)
                close_from(alive + 1)
                work()
        finally:
            os._exit(0)
    os.close(alive)
    os.waitpid(child, 0)
    return ended


def _make_public_folder(path: str) -> None:
    if not os.path.isdir(path):
        umask = os.umask(0o022)
        try:
            os.makedirs(path, exist_ok=True)
        finally:
            os.umask(umask)


def _clean(text: str) -> str:
    return text.encode(errors="replace").decode()[:4000]
