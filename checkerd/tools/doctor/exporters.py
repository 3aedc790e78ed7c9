"""Finds the running node_exporters, and the folders that each one reads."""

import glob
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from checkerd.tools.doctor.accounts import Account

FOLDER_FLAG = "--collector.textfile.directory"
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
        """Whether we can see files as it does, which in a container or a sandbox is not as we do."""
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

    def names(self, folder: str) -> bool:
        return folder in map(os.path.normpath, self.patterns)


def running_exporters() -> Iterator[Exporter]:
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        with suppress(OSError):
            program, *words = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")
            if (default := _DEFAULT_FOLDERS.get(os.path.basename(program))) is not None:
                given = [word.partition("=")[2] for word in words if word.startswith(f"{FOLDER_FLAG}=")]
                given += [value for flag, value in pairwise(words) if flag == FOLDER_FLAG]
                is_off = "--no-collector.textfile" in words or (
                    "--collector.disable-defaults" in words and "--collector.textfile" not in words
                )
                yield Exporter(pid, Account.of_process(pid), list(filter(None, given or default)), not is_off)
