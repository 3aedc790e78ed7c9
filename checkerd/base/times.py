"""Writes times as records and logs have them."""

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
