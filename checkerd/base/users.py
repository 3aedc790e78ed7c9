"""How a user is named in reports, history and metrics."""

import grp
import os
import pwd
from contextlib import suppress

OPERATORS_GROUP = "checkerd"


def user_name(uid: int) -> str:
    """The number, for one with no account."""
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def person_asking() -> str:
    """Under sudo, the one who typed it."""
    return (os.geteuid() == 0 and os.environ.get("SUDO_USER")) or user_name(os.geteuid())


def operators_group() -> int | None:
    with suppress(KeyError):
        return grp.getgrnam(OPERATORS_GROUP).gr_gid
    return None
