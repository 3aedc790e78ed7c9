"""Defines the errors that end a request with a message for the user and no traceback."""

from collections.abc import Iterable

_MOST_COMPARED = 200


class Refused(Exception):
    """Says that the request was turned down before anything ran."""

    exit_status = 2


class NotFound(Refused):
    """Says that there is no such procedure or task. The `advice` that ends its message may name others."""

    def __init__(self, problem: str, advice: str = "") -> None:
        super().__init__(problem + advice)
        self.problem = problem


class Unreachable(Refused):
    """Says that no daemon answers on the control socket."""

    exit_status = 69


def suggestion(word: str, known: Iterable[str]) -> str:
    """Returns the end of a message about an unknown name: the nearest known one, or a list of them."""
    from difflib import get_close_matches

    names = likely = list(known)
    if len(names) > _MOST_COMPARED:  # comparing ten thousand holds the daemon up for 150 ms
        pairs = {word[at : at + 2] for at in range(len(word[:40]) - 1)}
        likely = sorted(names, key=lambda name: len(name) - 4 * sum(map(name.__contains__, pairs)))[:_MOST_COMPARED]
    if close := get_close_matches(word, likely, n=1):
        return f"; did you mean '{close[0]}'?"
    return f"; choose from: {', '.join(names)}" if 0 < len(names) <= 30 else ""
