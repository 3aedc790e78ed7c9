"""Checks that the services can run the package, safely, from where it is."""

import grp
import json
import os
import pwd
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from shlex import quote

from checkerd.base.errors import Refused
from checkerd.base.users import user_name
from checkerd.tools.doctor.accounts import Account
from checkerd.tools.install.host_tools import run_tool
from checkerd.tools.install.layout import PROGRAMS, SCRIPTS, SHIPPED, UNITS, WEB_USER

_ELSEWHERE = "install checkerd as root in a folder such as /opt/checkerd, with the system's Python"
_NOBODY = 65534


def require_usable_package() -> None:
    for path in (*(SCRIPTS / name for name in PROGRAMS), *UNITS.values()):
        if not path.is_file():
            raise Refused(f"{path} is missing; install checkerd again in a virtual environment, or with pipx or uv")
    if not str(SCRIPTS).isprintable() or set(str(SCRIPTS)) & set("\"'\\"):
        problem = "systemd runs no program with a quote, a backslash or an unprintable character in its path"
        raise Refused(f"{problem}, as in {SCRIPTS}; {_ELSEWHERE}")
    # Before the first install there is no such user, and it will be able to read what any stranger can.
    reader = Account.named(WEB_USER) or Account(_NOBODY, _NOBODY, ())
    for path, is_code in _paths():
        with suppress(FileNotFoundError):
            status = path.lstat()
            _require_only_root_writes(path, status, is_code)
            if not stat.S_ISLNK(status.st_mode) and "__pycache__" not in path.parts:
                _require_readable(path, status, is_code, reader)


def _paths() -> Iterator[tuple[Path, bool]]:
    """Yields each file and folder of the code with True, after the folders and links that lead to it with False."""
    # Asked of an isolated Python, as the services have, since our own path may hold the caller's PYTHONPATH.
    imports = json.loads(run_tool(sys.executable, "-Ic", "import json, sys; print(json.dumps(sys.path))"))
    pending = [SCRIPTS, SHIPPED, Path(sys.prefix, "pyvenv.cfg"), Path(sys.executable), *map(Path, imports)]
    seen: set[Path] = set()
    while pending:
        start = pending.pop(0)
        yield from ((step, False) for step in _way_to(start))
        if (real := Path(os.path.realpath(start))) not in seen:
            for path in _tree(real):
                seen.add(path)
                yield path, True
                if path.is_symlink():
                    pending.append(path)


def _way_to(path: Path) -> Iterator[Path]:
    for step in reversed((path, *path.parents)):
        yield (step := Path(os.path.realpath(step.parent), step.name))
        if step.is_symlink() and step.exists():
            yield from _way_to(step.parent / step.readlink())


def _tree(path: Path) -> Iterator[Path]:
    yield path
    if path.is_dir() and not path.is_symlink():
        for entry in path.iterdir():
            # Those that are imported from are walked in their own right.
            if entry.name != "site-packages":
                yield from _tree(entry)


def _require_only_root_writes(path: Path, status: os.stat_result, is_code: bool) -> None:
    mode = status.st_mode
    # In a sticky folder, such as /tmp, others can add entries and cannot replace root's.
    is_mode_moot = stat.S_ISLNK(mode) or (mode & stat.S_ISVTX and stat.S_ISDIR(mode) and not is_code)
    if status.st_uid != 0:
        who, command = f"the user {user_name(status.st_uid)}", "chown -h root"
    elif is_mode_moot:
        return
    elif mode & stat.S_IWOTH:
        who, command = "any user", "chmod go-w"
    elif mode & stat.S_IWGRP and (_has_ordinary_members(status.st_gid) or _has_acl(path)):
        who, command = "its group or a user in its ACL", "chmod go-w"
    else:
        return
    raise Refused(f"root would run code that {who} can change, through {path}; {_fix(path, command)}")


def _require_readable(path: Path, status: os.stat_result, is_code: bool, reader: Account) -> None:
    # What its owner may enter or run, the reader must too.
    needed = (os.R_OK if is_code else 0) | (os.X_OK if status.st_mode & stat.S_IXUSR else 0)
    if not reader.may(needed, str(path)):
        problem = f"{path} is closed to the user {WEB_USER}, who runs the dashboard, or is on a noexec mount"
        raise Refused(f"{problem}; {_fix(path, 'chmod a+rX')}")


def _fix(path: Path, command: str) -> str:
    """Returns advice, with the command only for a virtual environment: a home must not be opened or given away."""
    if sys.prefix != sys.base_prefix and path.is_relative_to(os.path.realpath(sys.prefix)):
        return f"run: {command} -R {quote(sys.prefix)}"
    return _ELSEWHERE


@cache
def _has_ordinary_members(gid: int) -> bool:
    members = {account.pw_name for account in pwd.getpwall() if account.pw_gid == gid and account.pw_uid != 0}
    try:
        return bool(members or set(grp.getgrgid(gid).gr_mem) - {"root"})
    except KeyError:
        return True


def _has_acl(path: Path) -> bool:
    with suppress(OSError):
        return "system.posix_acl_access" in os.listxattr(path)
    return False
