"""Trouble with logs, metrics or the config never stops the job. It is said on stderr."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress


def say(problem: str) -> None:
    with suppress(OSError):
        os.write(2, f"checker-wrap: {problem}\n".encode(errors="backslashreplace"))


@contextmanager
def tolerating(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        say(f"cannot {what}: {error}")
