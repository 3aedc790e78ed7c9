"""Pings for Healthchecks."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from checkerd.notify.http import post
from checkerd.notify.notice import DeliveryError, Notice

_MOST_CHARACTERS = 25_000  # within its 100 kB, whatever the alphabet


def deliver(destination: Mapping[str, Any], notice: Notice) -> None:
    parts = urlsplit(destination["url"])
    signal = "/start" if notice.event == "start" else "" if notice.is_good_news else "/fail"
    url = parts._replace(path=parts.path.rstrip("/") + signal).geturl()
    answer = post(url, notice.text(_MOST_CHARACTERS).encode(), {"Content-Type": "text/plain; charset=utf-8"})
    # A ping that it ignores is answered 200 too, with the reason in brackets.
    if answer.startswith(b"OK ("):
        raise DeliveryError(f"Healthchecks ignored the ping: {answer.decode(errors='replace')}")
