"""Provides an event loop whose clock jumps to the next timer instead of waiting for it."""

import asyncio  # anyio has no way to replace the clock
import selectors
from collections.abc import Callable
from typing import Any


class _JumpingSelector(selectors.SelectSelector):
    def __init__(self) -> None:
        super().__init__()
        self.now = 0.0
        self.on_standstill: Callable[[], None] = lambda: None

    def select(self, timeout: float | None = None) -> list[Any]:
        if timeout is None:
            self.on_standstill()
        self.now += timeout or 0
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self.clock = _JumpingSelector()
        super().__init__(self.clock)
        # Years into a test, a nanosecond is less than a float can add, and a timer would never come due.
        self._clock_resolution = 1e-6

    def time(self) -> float:
        return self.clock.now
