"""One thing to tell one notifier."""

from collections.abc import Callable

import msgspec

from checkerd.language.values import Json

_FEWEST_CHARACTERS = 10
# A timeout, "too early" and "too many requests" ask for another try.
_HTTP_REFUSALS = set(range(400, 500)) - {408, 425, 429}


class DeliveryError(Exception):
    """Says why, without the notifier's credentials. `status` is that of an HTTP answer."""

    def __init__(self, problem: str, *, is_final: bool = False, status: int | None = None) -> None:
        super().__init__(problem)
        self.is_final = is_final
        self.is_refusal = status in _HTTP_REFUSALS


class Notice(msgspec.Struct, kw_only=True):
    event: str
    job: dict[str, str]  # the labels of its metrics
    run: dict[str, Json]  # the task record, without its variables
    subject: str
    message: str
    item: str | None = None
    with_output: bool = False
    # The end of each stream. While it is None it has yet to be read from the run's folder.
    output: dict[str, str] | None = None
    # Those of its recipients or servers that an earlier try got it to, and the next one leaves out.
    reached: list[str] = []

    @property
    def is_good_news(self) -> bool:
        return self.event != "missed" and self.run["task_status"] in ("SUCCESS", "RUNNING")

    def text(self, limit: int | None = None) -> str:
        """The message, then as much of the end of the output as fits in `limit` characters."""
        streams = {name: text for name, text in (self.output or {}).items() if text.strip()} if self.with_output else {}
        headings = {name: f"\n\n----- {name} -----\n" for name in streams}
        if limit is not None:
            room = limit - len(self.message) - sum(map(len, headings.values()))
            if room < 2 * len(streams):
                return self.message if len(self.message) <= limit else self.message[: limit - 1] + "…"
            for left, name in zip(
                range(len(streams), 0, -1), sorted(streams, key=lambda name: len(streams[name])), strict=True
            ):
                if len(streams[name]) > room // left:
                    streams[name] = "…" + streams[name][1 - room // left :]
                room -= len(streams[name])
        return self.message + "".join(headings[name] + text for name, text in streams.items())

    def text_within(self, limit: int, size_of: Callable[[str], int]) -> str:
        """The same, for a service that counts something other than characters."""
        text = self.text(max(limit, _FEWEST_CHARACTERS))
        while (size := size_of(text)) > limit and len(text) > _FEWEST_CHARACTERS:
            text = self.text(max(len(text) * limit // size, _FEWEST_CHARACTERS))
        return text
