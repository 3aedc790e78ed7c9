"""Tells systemd how the daemon is doing."""

import os
import time

import sdnotify

_LONGEST_STATUS = 4000  # systemd ignores a message of over 4,096 bytes


class SdNotifier:
    def __init__(self) -> None:
        self._notifier = sdnotify.SystemdNotifier()
        if self._notifier.socket:
            self._notifier.socket.settimeout(1)
        self._status = ""
        watchdog = os.environ.get("WATCHDOG_USEC", "")
        self.watchdog_interval = int(watchdog) / 1e6 / 3 if watchdog.isdecimal() and int(watchdog) else None

    def ready(self) -> None:
        self._notifier.notify("READY=1")

    def reloading(self) -> None:
        self._notifier.notify(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def stopping(self) -> None:
        self._notifier.notify("STOPPING=1")

    def alive(self) -> None:
        self._notifier.notify("WATCHDOG=1")

    def status(self, text: str) -> None:
        if text != self._status:
            self._status = text
            line = " ".join(text.split()).encode(errors="replace")[:_LONGEST_STATUS].decode(errors="ignore")
            # systemd reads UTF-8, and the library sends Latin-1.
            self._notifier.notify(f"STATUS={line.encode().decode('latin-1')}")
