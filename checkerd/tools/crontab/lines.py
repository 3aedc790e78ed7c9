"""Reads a crontab's lines: each job, with the variables and the comment above it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from checkerd.language.notifiers import read_addresses
from checkerd.language.zones import read_timezone
from checkerd.tools.crontab.report import ImportReport
from checkerd.tools.crontab.sources import Crontab

_VARIABLE = re.compile(r"""("[^"=]+"|'[^'=]+'|[^ \t="']+)[ \t]*=[ \t]*(.*)""")
_JOB = re.compile(r"(@\w+|[-\d*][^ \t]*(?:[ \t]+[^ \t]+){4})[ \t]+([^ \t].*)")
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
# A disabled job or variable, the column headings, or the header that `crontab` adds.
_NOT_PROSE = re.compile(r"([\d*][\d*,/-]*\s+){2}(\S+\s+){3}\S|@\w+\s|\w+\s*=|(?i:m\w*\s+h\w*\s+dom\s)|\(Cron version")


class JobLine(NamedTuple):
    line: int
    schedule: str
    rest: str  # the command, after the user if the crontab has that column
    variables: dict[str, str]
    comment: str


def read_entries(source: Crontab, report: ImportReport) -> Iterator[JobLine]:
    variables: dict[str, str] = {}
    comments: list[str] = []
    lines = source.text.split("\n")
    if len(lines) == 1 and "\r" in source.text.strip():
        report.problems.append(f"{source.at(1)}: its lines end in CR alone, which cron does not read; end them in LF")
        return
    if "\r\n" in source.text:
        report.warnings.append(f"{source.shown} has CRLF line ends; cron kept each CR, and the import drops them")
    if lines[-1].strip()[:1] not in ("", "#"):
        report.warnings.append(f"{source.shown} has no final newline, so cron may never have run its jobs")
    for number, whole in enumerate(lines, 1):
        line = whole.removesuffix("\r").lstrip(" \t")
        if line.startswith("#"):
            comments.append(_NOT_TEXT.sub("\ufffd", line).strip("# \t"))
            continue
        try:
            if _NOT_TEXT.search(line):
                raise ValueError("the line is not UTF-8 text; convert the file, or move the command into a script")
            if variable := _VARIABLE.fullmatch(line.rstrip(" \t")):
                name, value = map(_unquoted, variable.groups())
                _check_variable(name, value)
                variables = variables | {name: value}
            elif job := _JOB.fullmatch(line):
                yield JobLine(number, " ".join(job[1].split()), job[2], variables, _description(comments))
            elif line:
                raise ValueError("this is not a job or a variable; write five time fields and a command, or NAME=value")
        except ValueError as error:
            report.problems.append(f"{source.at(number)}: {error}")
        comments = []


def _unquoted(text: str) -> str:
    if not text.startswith(("'", '"')):
        return text
    inside, quote, after = text[1:].partition(text[0])
    if after or not quote:
        raise ValueError(
            f"a value that starts with {text[0]} must end at the next one; move any comment to its own line"
        )
    return inside


def _check_variable(name: str, value: str) -> None:
    if name == "SHELL" and not value.startswith("/"):
        raise ValueError("cron does not look for SHELL on PATH; give its full path, such as /bin/bash")
    if name == "MAILTO" and value:
        read_addresses(value)
    if name == "CRON_TZ" and value:
        read_timezone(value)


def _description(comments: list[str]) -> str:
    """Returns the comments' last paragraph, unless that is about something else."""
    paragraph: list[str] = []
    for comment in reversed(comments):
        has_words = any(map(str.isalnum, comment))
        if _NOT_PROSE.match(comment) or (paragraph and not has_words):
            break
        if has_words:
            paragraph.append(comment)
    return " ".join(reversed(paragraph))
