"""Checks and reads what a wrapped job says of itself, which is only its user's word."""

import os
import re
import stat
from contextlib import suppress

import msgspec

from checkerd.api.report import WrappedState
from checkerd.base.ids import TASK_ID
from checkerd.base.status import Status
from checkerd.health.failures import are_plausible

STATUSES = {Status.RUNNING, Status.SUCCESS, Status.ERROR, Status.TIMEOUT, Status.SKIPPED}
LONGEST_TEXT = 4096
LAST_TIME = 1e11
_LONGEST_SCHEDULE = 200
_MOST_RUNNING = 1000
_LARGEST_FILE = 256 << 10


def is_plausible(state: WrappedState) -> bool:
    series, running = state.get("series", {}), state.get("running", {})
    (text, zone, delay), (skipped_at, why) = state.get("schedule") or ("", None, 0), state.get("skipped") or (0, "")
    ids, statuses = [*running], {*series.get("totals", ())}
    times = [*running.values(), *series.get("longest", ()), delay, skipped_at, state.get("next_run")]
    times += [state.get("stuck_after"), state.get("expect_success"), state.get("expected_since")]
    counts = [*series.get("totals", {}).values(), series.get("consecutive_failures", 0)]
    if last := series.get("last_run"):
        ids.append(last["task"])
        statuses.add(last["status"])
        times += [last["finished"], last["duration"]]
        counts.append(last["max_rss_bytes"])
    failures = series.get("open_failures", [])
    return (
        all(re.fullmatch(TASK_ID, each) for each in ids)
        and statuses <= STATUSES
        and not {"gauges", "exported_by"} & series.keys()
        and len(failures) <= 1
        and are_plausible(failures)
        and len(running) <= _MOST_RUNNING
        and len(text) + len(zone or "") <= _LONGEST_SCHEDULE
        and len(why) <= LONGEST_TEXT
        and all(0 <= (number or 0) < LAST_TIME for number in times)
        and all(0 <= number < 1e18 for number in counts)
    )


def read_state(path: str, uid: int) -> WrappedState | None:
    """Returns what is in the wrapper's file, if that is a plain file of this user's, and could have been reported."""
    with suppress(OSError, ValueError, RecursionError, msgspec.DecodeError):
        found = os.open(path, os.O_PATH | os.O_NOFOLLOW)  # which does not open a device
        try:
            if not stat.S_ISREG((status := os.fstat(found)).st_mode) or status.st_uid != uid:
                return None
            with open(os.open(f"/proc/self/fd/{found}", os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                state = msgspec.json.decode(file.read(_LARGEST_FILE) or b"", type=WrappedState)
        finally:
            os.close(found)
        return state if is_plausible(state) else None
    return None
