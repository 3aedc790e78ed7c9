"""Finds the crontabs that the arguments name, leaving out the files that cron leaves out."""

import re
import sys
from collections.abc import Iterable, Iterator
from os.path import abspath, realpath
from pathlib import Path
from typing import NamedTuple

from checkerd.language.files import MAX_FILE_BYTES, read_file
from checkerd.tools.crontab.report import ImportReport

_NAME_IN_CRON_D = re.compile(r"[A-Za-z0-9_-]+")
_LEFTOVER = re.compile(r"[.#].*|tmp\..*|.*(~|\.(dpkg-\w+|ucf-\w+|rpm\w+|bak|old|orig|swp|disabled))")
_SCRIPT_FOLDERS = ("cron.hourly", "cron.daily", "cron.weekly", "cron.monthly", "cron.yearly")


class Crontab(NamedTuple):
    shown: str
    path: Path | None  # absolute; None for standard input
    text: str

    def at(self, line: int) -> str:
        return f"{self.shown}:{line}:1"


def read_sources(arguments: Iterable[str], report: ImportReport) -> Iterator[Crontab]:
    seen: set[str] = set()
    for argument in arguments:
        if argument == "-":
            if len(content := sys.stdin.buffer.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
                report.problems.append(f"stdin is over the limit of {MAX_FILE_BYTES >> 20} MiB; make it smaller")
            else:
                yield Crontab("stdin", None, _text(content))
            continue
        try:
            is_folder = (given := Path(argument)).is_dir()
            for file in sorted(filter(Path.is_file, given.iterdir())) if is_folder else [given]:
                path = Path(abspath(file))
                if path.parent.name in _SCRIPT_FOLDERS:
                    report.problems.append(f"{file.parent} holds scripts; import /etc/crontab, which runs them")
                elif reason := _why_ignored(path, is_folder):
                    report.warnings.append(f"{file} is left out: {reason}")
                elif (real := realpath(path)) not in seen:
                    seen.add(real)
                    yield Crontab(str(file), path, _text(read_file(str(path))))
        except OSError as error:
            report.problems.append(f"{error.filename}: cannot read it: {error.strerror}")


def _text(content: bytes) -> str:
    return content.decode("utf-8-sig", errors="surrogateescape")


def _why_ignored(path: Path, is_from_folder: bool) -> str | None:
    if path.parent.name == "cron.d" and not _NAME_IN_CRON_D.fullmatch(path.name):
        return "cron reads only names of letters, digits, - and _ there"
    if is_from_folder and _LEFTOVER.fullmatch(path.name):
        return "it is hidden, or a leftover copy"
    if path.parent == Path("/etc/cron.d") or path == Path("/etc/crontab"):
        status = path.stat()
        if status.st_uid or status.st_mode & 0o022:
            return "cron ignores a file that others than root can write to"
    return None
