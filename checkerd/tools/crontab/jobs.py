"""Works out what cron does for each line: who runs which command, when, and with what input."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from hashlib import blake2b
from typing import NamedTuple

from checkerd.language.calendar import REBOOT, read_calendar_text
from checkerd.tools.crontab.lines import JobLine, read_entries
from checkerd.tools.crontab.owner import USER_AND_COMMAND, account_of, owner_of
from checkerd.tools.crontab.report import ImportReport
from checkerd.tools.crontab.sources import Crontab

_COMMAND_AND_INPUT = re.compile(r"((?:[^\\%]|\\.?)*)%?(.*)")
# Schedules here also take L, # and 5/10, which cron refuses or reads in another way.
_TERM = r"(?:(?:\*|(?:\d+|[a-z]{3})-(?:\d+|[a-z]{3}))(?:/\d+)?|\d+|[a-z]{3})"
_FIELD = re.compile(rf"@\w+|{_TERM}(?:,{_TERM})*", re.IGNORECASE)


class CronJob(NamedTuple):
    source: Crontab
    entry: JobLine
    crontab_name: str
    schedule: str | None  # None for a date that never comes
    user: str
    command: str
    stdin: str

    @property
    def place(self) -> str:
        return self.source.at(self.entry.line)

    @property
    def fingerprint(self) -> str:
        """Returns a digest that is the same wherever the line stands, and however its crontab was read."""
        facts = [self.entry.schedule, self.user, self.command, self.stdin, sorted(self.entry.variables.items())]
        return blake2b(json.dumps(facts).encode(), digest_size=8).hexdigest()


def read_jobs(source: Crontab, is_system: bool, owner: str | None, report: ImportReport) -> list[CronJob]:
    entries = list(read_entries(source, report))
    if entries and not is_system and not owner:
        try:
            owner = owner_of(source, entries)
        except ValueError as error:
            report.problems.append(f"{source.shown}: {error}")
            return []
    crontab_name = owner or (source.path.name if source.path else "crontab")
    jobs = []
    for entry in entries:
        try:
            user, text = (owner, entry.rest) if owner else _user_and_command(entry)
            jobs.append(
                CronJob(source, entry, crontab_name, _schedule(entry.schedule), user, *_command_and_input(text))
            )
        except ValueError as error:
            report.problems.append(f"{source.at(entry.line)}: {error}")
    if not owner and (stranger := next((job for job in jobs if not account_of(job.user)), None)):
        # Its other jobs are dormant, and must not come to life.
        report.warnings.append(
            f"{source.shown} is left out: there is no user '{stranger.user}' here, so cron runs none of its jobs; "
            f"add the user, or remove line {stranger.entry.line}"
        )
        return []
    report.warnings += [warning for job in jobs for warning in _warnings(job)]
    return jobs


def is_folder(path: str) -> bool:
    return os.path.isabs(path) and os.path.isdir(path)


def _warnings(job: CronJob) -> Iterator[str]:
    place = f"{job.source.shown}:{job.entry.line}"
    if not job.schedule:
        yield f"{place}: this date never comes, so the procedure has no schedule"
    if job.schedule == REBOOT:
        yield f"{place}: if the daemon has not run since this boot, starting it runs this @reboot job again"
    if (home := job.entry.variables.get("HOME")) is not None and not is_folder(home):
        yield f"{job.source.shown}: HOME is '{home}', which is no folder here, so its jobs start in /"
    if not account_of(job.user):
        yield f"{job.source.shown}: there is no user '{job.user}' here, so cron ignores the file; add the user"


def _user_and_command(entry: JobLine) -> tuple[str, str]:
    if not (match := USER_AND_COMMAND.fullmatch(entry.rest)):
        raise ValueError("a user and a command must follow the time; add the user, or give --user NAME")
    return match[1], match[2]


def _schedule(text: str) -> str | None:
    for field in text.split():
        if not _FIELD.fullmatch(field):
            raise ValueError(f"'{field}' is not a time field; write five like 5, 1-5, 1,15, */10, 5-55/10 or mon")
    if text.lower().endswith("-sun") and not text.lower().endswith("sun-sun"):
        raise ValueError("Debian's cron never runs a range of days that ends in sun; end it in 7, as in 5-7")
    if text.startswith("@"):
        return read_calendar_text(text)
    with suppress(ValueError):
        return read_calendar_text(text)
    minute, hour, day, month, weekday = text.split()
    try:
        # Each field may be right and the date not exist: 31 February is a known way to switch a job off.
        read_calendar_text(f"{minute} {hour} {day} * {weekday}")
        read_calendar_text(f"* * * {month} *")
    except ValueError:
        raise ValueError(f"bad time '{text}'; keep within 0-59 0-23 1-31 1-12 0-7, with ranges low to high") from None
    return None


def _command_and_input(text: str) -> tuple[str, str]:
    """Splits at the first bare %. As in Debian's cron, a doubled backslash is halved in the command only."""
    match = _COMMAND_AND_INPUT.fullmatch(text)
    assert match
    command = re.sub(r"\\([\\%])", r"\1", match[1])
    stdin = re.sub(r"\\?%", lambda percent: "\n" if percent[0] == "%" else "%", match[2])
    return command, stdin.removesuffix("\n") + "\n" if stdin else ""
