"""Shows what a run writes to its folder, as it comes."""

import json
import os
import sys
import time
from contextlib import suppress
from typing import Any, BinaryIO, TextIO

from checkerd.base.errors import Refused
from checkerd.base.run_folder import EVENTS
from checkerd.cli.terminal import clipped, harmless, styled, width_of

_CHUNK = 1 << 20
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class Follower:
    """Writes a run's steps to `progress`, and copies each stream in `outputs` byte for byte to its place."""

    def __init__(self, progress: TextIO | None, outputs: dict[str, TextIO]) -> None:
        self._progress = progress
        self._outputs = outputs
        self._files: dict[str, BinaryIO] = {}
        self._last_line = b""
        self._steps = 0
        self._activity = ""
        self._activity_since = 0.0
        self._last_waiting = ""
        self._is_at_line_start = True
        self._has_status_line = False

    @property
    def is_attached(self) -> bool:
        return bool(self._files)

    def attach(self, log_dir: str) -> None:
        try:
            self._files = {name: open(f"{log_dir}/{name}", "rb") for name in (EVENTS, *self._outputs)}  # noqa: SIM115
        except OSError as error:
            raise Refused(f"cannot read the run's logs in {log_dir}: {error.strerror}") from None

    def show_waiting(self, reason: str | None) -> None:
        """Shows what a run is waiting for when it has not started, and so has no folder."""
        if reason:
            self._show({"event": "waiting", "reason": reason})

    def catch_up(self, *, is_over: bool = False) -> None:
        if self._files:
            # Sized first: output up to here is from commands whose events are read below.
            sizes = {name: os.fstat(self._files[name].fileno()).st_size for name in self._outputs}
            for event in self.new_events():
                for name, size in event.get("log_sizes", {}).items():
                    self._copy(name, size)
                self._show(event)
            for name, size in sizes.items():
                self._copy(name, size)
        self._clear_status_line()
        if is_over:
            self._write("", end="")
        elif self._progress and self._progress.isatty() and self._activity and self._is_at_line_start:
            self._draw_status_line(self._progress)

    def new_events(self) -> list[dict[str, Any]]:
        events, file = [], self._files[EVENTS]
        if os.fstat(file.fileno()).st_size < file.tell():
            self._find_place_again(file)
        while line := file.readline():
            if not line.endswith(b"\n"):
                file.seek(-len(line), os.SEEK_CUR)
                break
            self._last_line = line
            with suppress(ValueError):  # a line cut short by a full disk
                events.append(json.loads(line))
        return events

    def _find_place_again(self, file: BinaryIO) -> None:
        """Seeks to after the last event that was shown, once the middle of the file has been dropped."""
        file.seek(0, os.SEEK_END)  # forgets what is buffered
        file.seek(0)
        text = file.read()
        place = text.rfind(self._last_line)
        place = place if place >= 0 else text.rfind(b'"event":"dropped"')
        file.seek(text.find(b"\n", place) + 1 or len(text))

    def _copy(self, name: str, size: int) -> None:
        if name not in self._outputs:
            return
        file, target = self._files[name], self._outputs[name]
        while (left := size - file.tell()) > 0 and (data := file.read(min(left, _CHUNK))):
            self._clear_status_line()
            target.buffer.write(data)
            target.buffer.flush()
            if target is self._progress or target.isatty():
                self._is_at_line_start = data.endswith(b"\n")

    def _show(self, event: dict[str, Any]) -> None:
        match event["event"]:
            case "start":
                self._steps = event["steps"]
            case "step":
                self._last_waiting = ""
                place = "finally" if event.get("finally") else f"{event['number']}/{self._steps}"
                self._write(f"[{place}] {event['step']}", bold=True)
            case "skip":
                self._write(f"  skipped: {event['reason']}", dim=True)
            case "approved":
                self._write(f"  approved by {event['by']}", fg="cyan")
            case "metric":
                labels = ",".join(f"{name}={value}" for name, value in event["labels"].items())
                self._write(f"  {event['name']}{labels and f'{{{labels}}}'} = {event['value']:.15g}", dim=True)
            case "command":
                self._begin(event["command"])
            case "exit" if self._last_waiting:
                self._begin(f"waiting for {self._last_waiting}")
            case "log":
                self._write(f"  {event['message']}", fg="cyan")
            case "error" if event["handler"] != "_terminate":
                self._write(f"  {event['type']}: {event['message']} (handled by {event['handler']})", fg="yellow")
            case "waiting" if event.get("for_approval"):
                self._activity = ""  # a status line would wipe out the prompt
                self._write(f"  waiting for {event['reason']}", fg="yellow")
            case "waiting":
                self._begin(f"waiting for {event['reason']}")
                if self._progress and not self._progress.isatty() and event["reason"] != self._last_waiting:
                    self._write(f"  {self._activity}")
                self._last_waiting = event["reason"]

    def _begin(self, activity: str) -> None:
        if activity != self._activity:
            self._activity, self._activity_since = activity, time.monotonic()

    def _write(self, text: str, end: str = "\n", **style: Any) -> None:
        if self._progress:
            self._clear_status_line()
            start = "" if self._is_at_line_start else "\n"
            shown = text and styled(harmless(text), self._progress, **style)
            print(start + shown, end=end, file=self._progress, flush=True)
            self._is_at_line_start = True

    def _draw_status_line(self, terminal: TextIO) -> None:
        elapsed = time.monotonic() - self._activity_since
        spinner = _SPINNER[int(elapsed * 10) % len(_SPINNER)]
        line = f"{spinner} {elapsed:.0f}s {harmless(' '.join(self._activity.split()))}"
        print(styled(clipped(line, width_of(terminal) - 1), terminal, dim=True), end="", file=terminal, flush=True)
        self._has_status_line = True

    def _clear_status_line(self) -> None:
        if self._has_status_line:
            print("\r\x1b[K", end="", file=self._progress, flush=True)
            self._has_status_line = False


def follower_for(*, as_json: bool, with_output: bool) -> Follower:
    """Returns the follower for these options. With --json it leaves stdout free for the record."""
    if as_json:
        return Follower(sys.stderr if sys.stderr.isatty() else None, {})
    return Follower(sys.stdout, {"stdout": sys.stdout, "stderr": sys.stderr} if with_output else {})
