"""Keeps the time limit of one try at a delivery."""

import time
from contextvars import ContextVar

DELIVERY_LIMIT = 30.0
NO_ANSWER = f"no answer within {DELIVERY_LIMIT:.0f} s"
# Of the try that this thread makes, on the monotonic clock.
deadline: ContextVar[float] = ContextVar("deadline")


def time_left() -> float:
    return deadline.get() - time.monotonic()
