"""Tells what another user may do with a file. The kernel is asked, so that groups and ACLs count."""

import os
import pwd
from contextlib import suppress
from typing import NamedTuple

from checkerd.base.users import user_name


class Account(NamedTuple):
    uid: int
    gid: int
    groups: tuple[int, ...]

    @classmethod
    def named(cls, user: str) -> "Account | None":
        with suppress(KeyError, OverflowError, ValueError):
            entry = pwd.getpwuid(int(user)) if user.isdecimal() else pwd.getpwnam(user)
            return cls(entry.pw_uid, entry.pw_gid, tuple(os.getgrouplist(entry.pw_name, entry.pw_gid)))
        return None

    @classmethod
    def with_uid(cls, uid: int) -> "Account":
        return cls.named(str(uid)) or cls(uid, uid, ())

    @classmethod
    def of_process(cls, pid: int) -> "Account":
        """Raises OSError."""
        with open(f"/proc/{pid}/status", errors="replace") as status:
            fields = {key: values.split() for key, _, values in (line.partition(":") for line in status)}
        return cls(int(fields["Uid"][1]), int(fields["Gid"][1]), tuple(map(int, fields["Groups"])))

    @property
    def name(self) -> str:
        return user_name(self.uid)

    @property
    def is_testable(self) -> bool:
        return os.geteuid() in (0, self.uid)

    def may(self, mode: int, path: str, dir_fd: int | None = None) -> bool:
        """Returns whether the account has that access. For one that is not testable, it answers for ourselves."""
        if os.geteuid() != 0 or self.uid == 0:
            return os.access(path, mode, dir_fd=dir_fd)
        uid, gid, groups = os.getuid(), os.getgid(), os.getgroups()
        try:
            # access() goes by the real ids, so the effective ones stay root's for the way back.
            os.setgroups(self.groups)
            os.setresgid(self.gid, -1, -1)
            os.setresuid(self.uid, -1, -1)
            return os.access(path, mode, dir_fd=dir_fd)
        finally:
            os.setresuid(uid, -1, -1)
            os.setresgid(gid, -1, -1)
            os.setgroups(groups)


def is_hidden(path: str) -> bool:
    """Returns whether a folder on the way keeps us from seeing if the path exists."""
    try:
        os.stat(path)
    except (OSError, ValueError) as error:
        return isinstance(error, PermissionError)
    return False
