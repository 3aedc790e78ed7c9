"""Waits on descriptors, signals and time, for a process that cannot afford to import asyncio."""

import math
import os
import select
import signal
import time
from collections.abc import Callable


class EventLoop:
    def __init__(self) -> None:
        self._poll = select.poll()
        self._actions: dict[int, Callable[[], None]] = {}
        self._signal_actions: dict[int, Callable[[], None]] = {}
        self._signals, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        self.add(self._signals, self._take_signals)

    def add(self, descriptor: int, action: Callable[[], None], events: int = select.POLLIN) -> None:
        """Runs the action whenever the descriptor is ready. One that is already watched keeps its action."""
        self._actions.setdefault(descriptor, action)
        self._poll.register(descriptor, events)

    def discard(self, descriptor: int) -> None:
        if self._actions.pop(descriptor, None):
            self._poll.unregister(descriptor)

    def on_signal(self, number: int, action: Callable[[], None]) -> None:
        self._signal_actions[number] = action
        signal.signal(number, lambda *_: None)

    def wait(self, seconds: float = math.inf) -> None:
        """Runs the actions of whatever is ready, waiting at most this long for something to be."""
        milliseconds = min(max(seconds, 0), 3600) * 1000
        ready = [(descriptor, self._actions[descriptor]) for descriptor, _ in self._poll.poll(milliseconds)]
        for descriptor, action in ready:
            # An earlier action may have closed this descriptor, and its number may be in use again.
            if self._actions.get(descriptor) is action:
                action()

    def wait_until(self, condition: Callable[[], object], seconds: float = math.inf) -> None:
        until = time.monotonic() + seconds
        while not condition() and (left := until - time.monotonic()) > 0:
            self.wait(left)

    def _take_signals(self) -> None:
        for number in os.read(self._signals, 4096):
            self._signal_actions[number]()
