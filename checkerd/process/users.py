"""How a user is named in reports, history and metrics."""

import pwd


def user_name(uid: int) -> str:
    """The number, for one with no account."""
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
