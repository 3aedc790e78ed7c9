"""Checks that the config's five folders are there, usable and safe, and have room."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path
from shlex import quote

from checkerd.base.errors import Refused
from checkerd.config.document import FOLDER_KEYS
from checkerd.folder.trusted_files import refuse_if_world_writable
from checkerd.tools.doctor.accounts import is_hidden
from checkerd.tools.doctor.findings import AS_ROOT, Finding
from checkerd.tools.doctor.host import Host

_LOW_SHARE = 0.05
# On a large disk a small share is still plenty.
_PLENTY_OF_BYTES = 1 << 30
_PLENTY_OF_INODES = 10_000


def check_folders(host: Host) -> Iterator[Finding]:
    if not host.places:
        yield Finding("unchecked", "their place is unknown, since the config did not load")
        return
    written: dict[int, str] = {}
    for key in FOLDER_KEYS:
        path = getattr(host.places, key.replace("-", "_"))
        if is_hidden(path) and not host.account.is_testable:
            yield Finding("unchecked", f"{key} {path} is closed to you", AS_ROOT)
        elif not os.path.isdir(path):
            yield from _check_missing(host, key, path)
        else:
            yield from _check_permissions(host, key, path)
            if key != "procedures-dir":
                written.setdefault(os.stat(path).st_dev, path)
    for path in written.values():
        yield from _check_room(path)
    if not host.account.is_testable:
        yield Finding("unchecked", f"whether {host.account.name} can write to them", AS_ROOT)
    yield Finding("ok", "all are usable, closed to strangers' writes, and have room")


def check_not_world_writable(path: str) -> Iterator[Finding]:
    try:
        refuse_if_world_writable(path, os.stat(path))
    except Refused:
        problem = f"{path} is world-writable, so anyone could have commands run"
        yield Finding("fault", problem, f"chmod o-w {quote(path)}")


def _check_missing(host: Host, key: str, path: str) -> Iterator[Finding]:
    account = host.account
    nearest = next(str(each) for each in (Path(path), *Path(path).parents) if os.path.lexists(each))
    make = f"install -d -o {account.name} {quote(path)}"
    if not os.path.isdir(nearest):
        yield Finding("fault", f"{key}: {nearest} is not a folder", f"move it away, or set '{key}' in {host.config}")
    elif account.is_testable and not account.may(os.W_OK | os.X_OK, nearest):
        yield Finding("fault", f"{key} {path} is missing, and {account.name} cannot write to {nearest}", make)
    elif host.pid is not None:
        yield Finding("fault", f"{key} {path} is missing", f"put it back, or run '{make}'; then restart the daemon")
    elif key != "runtime-dir":
        yield Finding("warning", f"{key} {path} is missing", "start the daemon, which makes it")


def _check_permissions(host: Host, key: str, path: str) -> Iterator[Finding]:
    account = host.account
    if key != "textfile-dir":
        yield from check_not_world_writable(path)
    elif os.stat(path).st_mode & (stat.S_IWOTH | stat.S_ISVTX) == stat.S_IWOTH:
        yield Finding("fault", f"anyone can replace the metrics in {path}", f"chmod +t {quote(path)}")
    verb, mode = ("read", os.R_OK) if key == "procedures-dir" else ("write to", os.R_OK | os.W_OK)
    if verb != "read" and os.statvfs(path).f_flag & os.ST_RDONLY:
        fix = f"mount it read-write, or set '{key}' in {host.config}"
        yield Finding("fault", f"{key} {path} is on a read-only file system", fix)
    elif account.is_testable and not account.may(mode | os.X_OK, path):
        fix = f"chown {account.name} {quote(path)} && chmod u+rwx {quote(path)}"
        yield Finding("fault", f"{account.name} cannot {verb} {key} {path}", fix)


def _check_room(path: str) -> Iterator[Finding]:
    disk = os.statvfs(path)
    fix = "free some space, or lower 'keep' so that fewer runs are kept"
    if disk.f_bavail < disk.f_blocks * _LOW_SHARE and (free := disk.f_bavail * disk.f_frsize) < _PLENTY_OF_BYTES:
        yield Finding("fault", f"the file system of {path} is nearly full: {free >> 20} MiB are free", fix)
    if disk.f_favail < min(disk.f_files * _LOW_SHARE, _PLENTY_OF_INODES):
        yield Finding("fault", f"the file system of {path} has room for only {disk.f_favail} more files", fix)
