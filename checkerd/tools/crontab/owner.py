"""Tells a system crontab, which names each job's user, from one user's own."""

import os
import pwd
import re
import shutil
from collections.abc import Sequence
from functools import cache

from checkerd.base.users import user_name
from checkerd.tools.crontab.lines import JobLine
from checkerd.tools.crontab.sources import Crontab

USER_AND_COMMAND = re.compile(r"(?!\d+\s)(\w[\w.@-]*\$?)[ \t]+([^-<>|&; \t].*)")
_SHELL_WORDS = ("cd", "command", "eval", "exec", "export", "for", "if", "set", "source", "ulimit", "umask", "while")


@cache
def account_of(user: str) -> pwd.struct_passwd | None:
    try:
        return pwd.getpwnam(user)
    except KeyError:
        return None


def owner_of(source: Crontab, entries: Sequence[JobLine]) -> str | None:
    """Returns whose crontab it is, or None for a system one. Raises ValueError rather than guess whom a job runs as."""
    if path := source.path:
        if path.parent.name == "cron.d" or path.match("etc/crontab"):
            return None
        if any(path.match(f"{spool}/*") for spool in ("cron/crontabs", "cron/tabs", "spool/cron")):
            return path.name
    signs = {_has_user_column(entry): entry.line for entry in reversed(entries)}
    if True in signs and False in signs:
        raise ValueError(
            f"line {signs[True]} seems to name a user and line {signs[False]} does not; give --system or --user NAME"
        )
    if True in signs:
        return None
    if False not in signs:
        raise ValueError("cannot tell whether it has a user column; give --system or --user NAME")
    candidates = {user_name(os.geteuid()), os.environ.get("SUDO_USER")}
    if path and (uid := path.stat().st_uid):
        candidates.add(user_name(uid))
    first, *others = sorted(filter(None, candidates))
    if others:
        raise ValueError(f"this could be the crontab of {' or '.join([first, *others])}; give --user NAME")
    return first


def _has_user_column(entry: JobLine) -> bool | None:
    """Returns None if the first word is both a user and a program, as `mail` may be, or neither."""
    if not (match := USER_AND_COMMAND.fullmatch(entry.rest)):
        return False
    word, folders = match[1], f"{entry.variables.get('PATH', '')}:{os.defpath}".lstrip(":")
    is_user = account_of(word) is not None
    is_program = word in _SHELL_WORDS or shutil.which(word, path=folders) is not None
    return None if is_user == is_program else is_user
