"""Keeps what is wrong with the daemon itself at the moment."""

from collections.abc import Callable
from functools import partial

from checkerd.log import log
from checkerd.runner.event_topics import Topic


class ActiveFaults:
    """Holds one fault for each part. It is logged when it appears and when it clears, not each time it is met."""

    def __init__(self) -> None:
        self.current: dict[str, str] = {}
        self.reported = Topic[str, str | None]()  # the part, and its fault
        self.dismissed = Topic[str]()

    def reporter(self, part: str) -> Callable[[str | None], None]:
        return partial(self.report, part)

    def report(self, part: str, fault: str | None) -> None:
        if fault and fault != self.current.get(part):
            self.current[part] = fault
            log.error("fault", part=part, problem=fault)
        elif not fault and part in self.current:
            del self.current[part]
            log.info("fault cleared", part=part)
        self.reported.publish(part, fault)

    def dismiss(self, part: str) -> None:
        """Stops showing the part's fault, though nothing has shown that it is over."""
        if self.current.pop(part, None):
            log.info("fault dismissed", part=part)
            self.dismissed.publish(part)
