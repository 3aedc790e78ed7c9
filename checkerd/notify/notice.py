"""Defines a notice, which is one thing to tell one notifier, and fits its text to a service's limit."""

from collections.abc import Callable
from typing import NamedTuple, Self, TypedDict

import msgspec
from msgspec.structs import replace

from checkerd.base.status import Status
from checkerd.language.values import Json
from checkerd.metrics.series import Series

_FEWEST_CHARACTERS = 10
# A timeout, "too early" and "too many requests" ask for another try.
_HTTP_REFUSALS = set(range(400, 500)) - {408, 425, 429}
_HTTP_BUSY = (429, 502, 503, 504)
_CUT_MARK = "[… earlier output left out]\n"
_NO_ROOM_MARK = "\n\n[… output left out]"
_REFUSED_MARK = "\n\n[… the error and the output are left out, since the full message was refused]"
_SAFE_FIELDS = {
    "Job": "task_name",
    "Host": "worker_node",
    "User": "user",
    "Status": "task_status",
    "Step": "step",
    "Time": "updated_at",
    "Task": "task_uuid",
    "Logs": "log_dir",
}


class DeliveryError(Exception):
    """Says why a try failed, without the notifier's credentials.

    `is_refusal` says that the same message would be refused again, and `is_busy` that the server asks for patience.
    Both follow from `status`, that of an HTTP answer.
    """

    def __init__(
        self, problem: str, *, is_refusal: bool = False, is_busy: bool = False, status: int | None = None
    ) -> None:
        super().__init__(problem)
        self.is_refusal = is_refusal or status in _HTTP_REFUSALS
        self.is_busy = is_busy or status in _HTTP_BUSY


class UrlDestination(TypedDict):
    url: str


class Figures(msgspec.Struct, omit_defaults=True):
    """Holds a job's metrics as they were at one moment."""

    series: Series
    running_since: list[float] = []
    next_run: float | None = None
    stuck_after: float | None = None  # if it is set


class DigestLine(NamedTuple):
    """Holds what a digest says for one notice. Its subject is a count, and then `plural` if all its lines agree."""

    about: str  # the job or the part
    text: str
    plural: str
    mixed: str


class Notice(msgspec.Struct, kw_only=True):
    event: str
    job: dict[str, str]  # the labels of its metrics
    run: dict[str, Json]  # the task record, without its variables
    subject: str
    message: str
    item: str | None = None
    figures: Figures | None = None
    with_output: bool = False
    # The end of each stream. While it is None it has yet to be read from the run's folder.
    output: dict[str, str] | None = None
    subject_without_output: str | None = None
    # Those of its recipients or servers that an earlier try got it to, and the next one leaves out.
    reached: list[str] = []
    # How many earlier notices of the same event it stands for.
    repeats: int = 0
    # With lines, it may be sent in one message with others of its group.
    digest_group: str = ""
    digest_lines: list[DigestLine] = []
    digest_left_out: int = 0

    @property
    def is_healthy(self) -> bool:
        return self.event not in ("missed", "stuck") and self.run["task_status"] in (Status.SUCCESS, Status.RUNNING)

    def without_output(self) -> Self:
        """Returns a copy with nothing that the job printed, which the error and a notifier's own text may quote."""
        facts = (f"{name}: {value}" for name, field in _SAFE_FIELDS.items() if (value := self.run.get(field)))
        return replace(
            self,
            subject=self.subject_without_output or self.subject,
            message=f"Event: {self.event}\n" + "\n".join(facts) + _REFUSED_MARK,
            with_output=False,
            output=None,
        )

    def text(self, limit: int | None = None) -> str:
        """Returns the message, then as much of the end of the output as fits in `limit` characters. Cuts are marked."""
        count = f"[This also stands for {self.repeats} earlier like it, which could not be sent in time]\n"
        message = count * bool(self.repeats) + self.message
        streams = {name: text for name, text in (self.output or {}).items() if text.strip()} if self.with_output else {}
        headings = {name: f"\n\n----- {name} -----\n" for name in streams}
        if limit is not None:
            room = limit - len(message) - sum(map(len, headings.values()))
            if room < sum(map(len, streams.values())) and room < 2 * len(_CUT_MARK) * len(streams):
                mark = _NO_ROOM_MARK if streams and limit > 2 * len(_NO_ROOM_MARK) else "…" * bool(streams)
                return _shorten(message, limit - len(mark)) + mark
            shortest_first = sorted(streams, key=lambda name: len(streams[name]))
            for done, name in enumerate(shortest_first):
                if len(streams[name]) > (share := room // (len(streams) - done)):
                    streams[name] = _CUT_MARK + streams[name][len(_CUT_MARK) - share :]
                room -= len(streams[name])
        return message + "".join(headings[name] + text for name, text in streams.items())

    def text_within(self, limit: int, size_of: Callable[[str], int]) -> str:
        """Returns `text`, cut until its `size_of` is within `limit`, for a service that does not count characters."""
        text = self.text(max(limit, _FEWEST_CHARACTERS))
        while (size := size_of(text)) > limit and len(text) > _FEWEST_CHARACTERS:
            text = self.text(max(len(text) * limit // size, _FEWEST_CHARACTERS))
        return text


def _shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
