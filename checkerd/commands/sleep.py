"""Defines `sleep`, which waits for a set time."""

from checkerd.base.times import show_duration
from checkerd.commands.kind import Call, Delay


class Sleep(Delay):
    def line(self, call: Call) -> str:
        is_unfilled = isinstance(call.arguments, str)  # in a dry run
        return f"sleep {call.arguments if is_unfilled else show_duration(call.arguments)}"

    def seconds(self, call: Call) -> float:
        return float(call.arguments)
