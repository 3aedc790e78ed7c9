"""Limits the processor time of a computation in the main thread."""

import signal
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class CpuTimeUp(BaseException):
    """Breaks off the work. It is no Exception, so that nothing on the way takes it for an error of its own."""


class CpuLimit:
    """Uses one of the process's two timers of processor time, so one limit can run inside the other."""

    def __init__(self, timer: int, alarm: signal.Signals) -> None:
        self._timer = timer
        self._alarm = alarm
        self._is_installed = self._is_running = False

    def spend(self, seconds: float, work: Callable[[], T]) -> T | CpuTimeUp:
        """Returns the work's result, or CpuTimeUp if it overran. It may stop anywhere, so it must change nothing."""
        if not self._is_installed:
            signal.signal(self._alarm, self._break_off)
            signal.siginterrupt(self._alarm, False)
            self._is_installed = True
        try:
            try:
                self._is_running = True
                signal.setitimer(self._timer, seconds)
                return work()
            finally:
                self._is_running = False
                signal.setitimer(self._timer, 0)
        except CpuTimeUp as spent:
            if spent.args[0] is not self:
                raise
            return spent

    def _break_off(self, number: int, frame: object) -> None:
        if self._is_running:
            self._is_running = False
            raise CpuTimeUp(self)


EVENT_LOOP_LIMIT = CpuLimit(signal.ITIMER_PROF, signal.SIGPROF)
PATTERN_LIMIT = CpuLimit(signal.ITIMER_VIRTUAL, signal.SIGVTALRM)
