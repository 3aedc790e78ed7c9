"""Reports a run's start and end: to the daemon if there is one, and otherwise to the textfile and the notifiers."""

import os
import shlex
import time
from collections.abc import Callable
from functools import partial

from checkerd.api.report import Report, apply_acknowledgement, facts_of, figures_of, write_metrics
from checkerd.base.status import FAILED, Status
from checkerd.base.syscalls import close_from
from checkerd.base.users import user_name
from checkerd.config.places import Places, config_mentions, runtime_dirs
from checkerd.health.judge import judge
from checkerd.metrics.series import open_last_failure
from checkerd.process.printable_output import output_tails
from checkerd.process.protocol import Outcome
from checkerd.wrap.job_state import LockHolder, as_reported, count_run, note_expectations, note_skip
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
        holder: LockHolder | None = None,
    ) -> None:
        with tolerating(f"report that the job is {status}{f' ({error})' if error else ''}"):
            self._send(self._draft(status, error, outcome or {}), outcome or {}, holder)

    def _send(self, report: Report, outcome: Outcome, holder: LockHolder | None) -> None:
        status, notifier = report["status"], None
        # One at a time, so that overlapping runs leave the newest figures in the textfile.
        with StateFile(self._places.wrap_dir, self._options.name, JobState()) as state:
            self._count(report, outcome, holder, state)
            answer = self._hand_over(report, state)
            for name in answer.get("withheld", ()):
                if status == Status.SUCCESS and name in self._options.notify:
                    warn(f"'{name}' takes a success only from root; put a notifier of your own in your checkerd.yaml")
            if not answer.get("has_metrics"):
                with tolerating("write the job's metrics"):
                    _make_public_folder(self._places.textfile_dir)
                    findings = judge(facts_of(state.content))
                    figures = figures_of(self._user, report["name"], state.content, findings, time.time())
                    write_metrics(self._places.textfile_dir, figures)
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

    def _draft(self, status: Status, error: str | None, outcome: Outcome) -> Report:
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
            missed_because=None,
            subject=self._options.subject and _clean(self._options.subject),
            failures_before=0,
            is_count_kept=False,
            state={},
            state_file=None,
            notify=self._options.notify or ([] if self._options.mail else None),
        )

    def _count(self, report: Report, outcome: Outcome, holder: LockHolder | None, file: StateFile[JobState]) -> None:
        """Saves the run in the job's state, and puts that in the report. A killed wrapper's run is counted once."""
        done, state, has_ended = self._journal.facts, file.content, report["finished"] is not None
        open_last_failure(series := state.setdefault("series", {}))
        before = done.get("before") or (series.get("consecutive_failures", 0), state.get("alerts", {}))
        # The alerts go back to what they were, or a notice that was chosen and never sent would count as sent.
        report["failures_before"], state["alerts"] = before
        if has_ended and ("before" not in done or self._task_id in state.get("running", {})):
            self._journal.note(before=before)
            count_run(state, report, outcome)
        state["running"] = {
            task: since
            for task, since in state.get("running", {}).items()
            if task != self._task_id and os.path.exists(journal_path(self._places.wrap_dir, report["name"], task))
        } | ({} if has_ended else {self._task_id: self._started})
        note_expectations(state, self._options, report["status"])
        if holder and note_skip(state, holder):
            report["missed_because"] = holder.description
        report["state"], report["is_count_kept"] = as_reported(state), file.save()
        report["state_file"] = _clean(file.path) if report["is_count_kept"] else None

    def _hand_over(self, report: Report, file: StateFile[JobState]) -> DaemonAnswer:
        """Returns the daemon's answer, which a killed wrapper may already have had, and takes any acknowledgement."""
        has_ended = report["finished"] is not None
        answer = (self._journal.facts.get("answer") if has_ended else None) or self._hand_to_daemon(report)
        if has_ended:
            self._journal.note(answer=answer)
        at = answer.get("acknowledged_at")
        if at and apply_acknowledgement(file.content, at, answer.get("acknowledged_task")):
            file.save()
        return answer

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
