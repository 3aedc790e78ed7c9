"""Defines the errors that end a request with a message for the user and no traceback."""

from collections.abc import Iterable

_MOST_COMPARED = 200


class Refused(Exception):
    """Says that the request was turned down before anything ran. A `fix` that is given apart ends the message."""

    exit_status = 2

    def __init__(self, problem: str, fix: str = "") -> None:
        super().__init__(f"{problem}; {fix}" if fix else problem)
        self.problem, self.fix = problem, fix


class NotFound(Refused):
    """Says that there is no such procedure or task. Its `fix` may name others."""


class Outage(Refused):
    """Says that the cluster's database did not do as asked. What was sent to it may or may not have been done."""

    exit_status = 1


class Unreachable(Refused):
    """Says that no daemon answers on the control socket."""

    exit_status = 69


class NoPermission(Unreachable):
    """Says that the control socket is closed to this user."""


def nearest(word: str, names: list[str]) -> str | None:
    """Returns the name that the word is most likely a slip for, if any."""
    from difflib import get_close_matches

    if len(names) > _MOST_COMPARED:  # comparing ten thousand holds the daemon up for 150 ms
        pairs = {word[at : at + 2] for at in range(len(word[:40]) - 1)}
        names = sorted(names, key=lambda name: len(name) - 4 * sum(map(name.__contains__, pairs)))[:_MOST_COMPARED]
    return next(iter(get_close_matches(word, names, n=1)), None)


def suggestion(word: str, known: Iterable[str]) -> str:
    """Returns the end of a message about an unknown name: the nearest known one, or a list of them."""
    if close := nearest(word, names := list(known)):
        return f"; did you mean '{close}'?"
    return f"; choose from: {', '.join(names)}" if 0 < len(names) <= 30 else ""
