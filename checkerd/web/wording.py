"""Words times, sizes and schedules as people say them."""

import json
import time
from datetime import datetime
from typing import Any

from cronsim import CronSim

from checkerd.api.procedures import ScheduleRecord
from checkerd.base.status import Status
from checkerd.base.times import show_duration
from checkerd.language.calendar import Calendar

_UNITS = ((86400, "day"), (3600, "hour"), (60, "min"))
LABELS = {Status.ERROR: "Failed", Status.TIMEOUT: "Timed out", "HANDLED": "Error handled", "approval": "Needs approval"}


def label(status: str) -> str:
    return LABELS.get(status) or status.capitalize()


def moment(iso: str) -> float:
    return datetime.fromisoformat(iso).timestamp()


def local(at: str | float, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
    return time.strftime(pattern, time.localtime(moment(at) if isinstance(at, str) else at))


def relative(iso: str) -> str:
    ahead = moment(iso) - time.time()
    for seconds, unit in _UNITS:
        if abs(ahead) >= (seconds if unit == "min" else 1.5 * seconds):
            span = plural(round(abs(ahead) / seconds), unit) if unit != "min" else f"{round(abs(ahead) / 60)} min"
            return f"in {span}" if ahead > 0 else f"{span} ago"
    return "within a minute" if ahead > 0 else "just now"


def since(iso: str) -> str:
    return duration(max(round(time.time() - moment(iso)), 0))


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return show_duration(round(seconds / 60) * 60 if seconds >= 3600 else seconds)


def size(count: float) -> str:
    for unit in ("bytes", "KiB", "MiB"):
        if count < 1024:
            return f"{count:.{int(unit != 'bytes')}f} {unit}"
        count /= 1024
    return f"{count:.1f} GiB"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def some_of(names: list[str]) -> str:
    return ", ".join(names) if len(names) <= 3 else f"{', '.join(names[:2])} and {len(names) - 2} more"


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def schedule_in_words(schedule: ScheduleRecord) -> str:
    if not schedule["cron"]:
        return f"Once, at {local(schedule['at'] or 0)}"
    calendar = Calendar(schedule["cron"])
    if calendar.is_at_boot:
        return "Once after each boot"
    words = CronSim(calendar.cron, datetime.now()).explain() if calendar.cron else calendar_in_words(calendar.text)
    return f"{words}, {schedule['timezone']} time" if schedule["timezone"] else words


def calendar_in_words(text: str) -> str:
    """Words OnCalendar text as cron's is worded, if cron could say it too, and otherwise leaves it as written."""
    from oncalendar import BaseIterator

    rule = BaseIterator(text, datetime.now())
    is_every_day, is_every_weekday = len(rule.days) == 31, len(rule.weekdays) == 7
    if len(rule.years) < 200 or min(rule.days) < 0 or not (is_every_day or is_every_weekday):
        return f"On {text}"
    # Never as a step, which in cron counts from Sunday.
    weekdays = _cron_field({day + 1 for day in rule.weekdays}, 1, 8, may_step=False)
    fields = [
        (rule.seconds, 0, 60),
        (rule.minutes, 0, 60),
        (rule.hours, 0, 24),
        (rule.days, 1, 32),
        (rule.months, 1, 13),
    ]
    cron = [_cron_field(*field) for field in fields[rule.seconds == {0} :]]
    return CronSim(" ".join([*cron, weekdays]), datetime.now()).explain()


def _cron_field(values: set[int], first: int, end: int, *, may_step: bool = True) -> str:
    ordered = sorted(values)
    step = ordered[1] - ordered[0] if len(ordered) > 2 else 0
    if (step == 1 or (step and may_step)) and ordered == list(range(first, end, step)):
        return "*" if step == 1 else f"*/{step}"
    if step == 1 and ordered[-1] - ordered[0] == len(ordered) - 1:
        return f"{ordered[0]}-{ordered[-1]}"
    return ",".join(map(str, ordered))
