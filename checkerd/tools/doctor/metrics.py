"""Checks that the metrics are current, and that a running node_exporter can read them."""

import glob
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from shlex import quote
from typing import NamedTuple

from checkerd.tools.doctor.accounts import Account
from checkerd.tools.doctor.findings import AS_ROOT, Finding, some_of
from checkerd.tools.doctor.host import Host

_STALE_AFTER = 60
_FOLDER_FLAG = "--collector.textfile.directory"
# By program: the folder that it reads without the flag. Only Debian's build has one.
_DEFAULT_FOLDERS = {
    "node_exporter": [],
    "node-exporter": [],
    "prometheus-node-exporter": ["/var/lib/prometheus/node-exporter"],
}


class Exporter(NamedTuple):
    pid: int
    account: Account
    patterns: list[str]
    is_collecting: bool

    @property
    def is_visible(self) -> bool:
        """Returns whether we can see files as it does, which in a container or a sandbox is not as we do."""
        return os.path.exists(f"/proc/{self.pid}/root")

    @property
    def root(self) -> str:
        return f"/proc/{self.pid}/root" if self.is_visible else ""

    def its_path_to(self, folder: str) -> str | None:
        for pattern in self.patterns:
            with suppress(OSError):
                if not os.path.isabs(pattern):
                    pattern = os.path.join(glob.escape(os.readlink(f"/proc/{self.pid}/cwd")), pattern)
                for path in glob.glob(self.root + pattern):
                    if os.path.samefile(path, folder):
                        return path.removeprefix(self.root)
        return None

    def is_given(self, folder: str) -> bool:
        return folder in map(os.path.normpath, self.patterns)


def _running_exporters() -> Iterator[Exporter]:
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        with suppress(OSError):
            program, *words = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")
            if (default := _DEFAULT_FOLDERS.get(os.path.basename(program))) is not None:
                given = [word.partition("=")[2] for word in words if word.startswith(f"{_FOLDER_FLAG}=")]
                given += [value for flag, value in pairwise(words) if flag == _FOLDER_FLAG]
                is_off = "--no-collector.textfile" in words or (
                    "--collector.disable-defaults" in words and "--collector.textfile" not in words
                )
                yield Exporter(pid, Account.of_process(pid), list(filter(None, given or default)), not is_off)


def check_metrics(host: Host) -> Iterator[Finding]:
    if not host.places:
        yield Finding("unchecked", "their place is unknown, since the config did not load")
        return
    yield from _check_heartbeat(host, f"{host.places.textfile_dir}/checkerd.prom")
    yield from check_exporters(host.places.textfile_dir)


def check_exporters(folder: str) -> Iterator[Finding]:
    exporters = list(_running_exporters())
    flag = f"{_FOLDER_FLAG}={quote(folder)}"
    if ours := [each for each in exporters if each.its_path_to(folder) or each.is_given(folder)]:
        for exporter in ours:
            yield from _check_reading(exporter, folder)
    elif not exporters and not os.path.exists("/proc/1/cmdline"):
        yield Finding("unchecked", "other users' processes are hidden, so node_exporter cannot be found", AS_ROOT)
    elif not exporters:
        yield Finding("warning", "no node_exporter is running, so Prometheus sees no results", f"start one with {flag}")
    else:
        for exporter in exporters:
            reads = some_of(exporter.patterns) or "no textfile folder"
            problem = f"node_exporter (process {exporter.pid}) reads {reads}, and the metrics are in {folder}"
            if exporter.is_visible or _shares_our_files(exporter):
                yield Finding("fault", problem, f"start it with {flag}, or set 'textfile-dir' to its folder")
            else:
                yield Finding("unchecked", f"{problem}; with its own mounts, that may be the same folder", AS_ROOT)


def _shares_our_files(exporter: Exporter) -> bool:
    return Path(f"/proc/{exporter.pid}/mountinfo").read_bytes() == Path("/proc/self/mountinfo").read_bytes()


def _check_heartbeat(host: Host, path: str) -> Iterator[Finding]:
    try:
        age = time.time() - os.stat(path).st_mtime
    except PermissionError:
        yield Finding("unchecked", f"the heartbeat in {path} is closed to you", AS_ROOT)
    except OSError:
        if host.status:
            fix = "mend what the daemon reports; restart it if 'textfile-dir' has changed"
            yield Finding("fault", f"the daemon has not written {path}", fix)
    else:
        if age > _STALE_AFTER:
            problem = f"the heartbeat in {path} is {age / 60:.0f} min old, so Prometheus sees old results"
            yield Finding("fault", problem, "start or restart the daemon; if it is gone for good, remove its files")


def _check_reading(exporter: Exporter, folder: str) -> Iterator[Finding]:
    who = f"node_exporter (process {exporter.pid}, user {exporter.account.name})"
    if not exporter.is_collecting:
        fix = "start it with --collector.textfile, and without --no-collector.textfile"
        yield Finding("fault", f"{who} has its textfile collector turned off", fix)
    elif not exporter.account.is_testable:
        yield Finding("unchecked", f"whether {who} may read {folder}", AS_ROOT)
    elif not os.path.isdir(folder):
        yield Finding("unchecked", f"whether {who} may read {folder}, which is missing")
    elif not (path := exporter.its_path_to(folder)):
        fix = "mount the folder into its container, or move 'textfile-dir' out of what its unit hides"
        yield Finding("fault", f"{who} does not see this host's {folder}", fix)
    elif closed := _first_closed(exporter, path):
        yield Finding("fault", f"{who} cannot read the metrics: {closed[0]} is closed to it", closed[1])
    else:
        yield Finding("ok", f"{who} can read {folder}")


def _first_closed(exporter: Exporter, folder: str) -> tuple[str, str] | None:
    """Returns the first path on the way to the metrics that is closed to it, and the command that opens that."""
    files = glob.glob("checkerd*.prom", root_dir=exporter.root + folder)
    needs = [
        *((str(parent), os.X_OK, "x") for parent in reversed(Path(folder).parents)),
        (folder, os.R_OK | os.X_OK, "rx"),
        *((f"{folder}/{name}", os.R_OK, "r") for name in sorted(files)),
    ]
    root = os.open(exporter.root or "/", os.O_PATH)
    try:
        for path, mode, letters in needs:
            if not exporter.account.may(mode, f".{path}", root):
                return path, f"chmod o+{letters} {quote(path)}, or move 'textfile-dir' to a folder that it can read"
    finally:
        os.close(root)
    return None
