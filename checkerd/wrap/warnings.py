"""Warns on stderr of trouble with logs, metrics or the config, which never stops the job."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress


def warn(problem: str) -> None:
    with suppress(OSError):
        os.write(2, f"checker-wrap: {problem}\n".encode(errors="backslashreplace"))


@contextmanager
def tolerating(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        warn(f"cannot {what}: {error}")
