"""Names users as reports, history and metrics do, and finds the operators' group."""

import grp
import os
import pwd
from contextlib import suppress

OPERATORS_GROUP = "checkerd"


def user_name(uid: int) -> str:
    """Returns the user's name, or the number of one with no account."""
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def person_asking() -> str:
    """Returns the name of this process's user, or under sudo of the one who typed the command."""
    return (os.geteuid() == 0 and os.environ.get("SUDO_USER")) or user_name(os.geteuid())


def operators_group() -> int | None:
    with suppress(KeyError):
        return grp.getgrnam(OPERATORS_GROUP).gr_gid
    return None
