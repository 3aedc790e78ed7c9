"""Writes times as records and logs have them, and durations as people read them."""

import time
from functools import lru_cache
from typing import overload


@overload
def iso_time(moment: float) -> str: ...
@overload
def iso_time(moment: None) -> None: ...
def iso_time(moment: float | None) -> str | None:
    if moment is None:
        return None
    second, millisecond = divmod(int(moment * 1000), 1000)
    return f"{_iso_second(second)}.{millisecond:03}Z"


@lru_cache(maxsize=256)
def _iso_second(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))


def show_duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 60:
        return f"{seconds:.3g}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    return "".join(f"{count}{unit}" for count, unit in zip((days, hours, minutes, rest), "dhms", strict=True) if count)
