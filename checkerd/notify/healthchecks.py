"""Pings Healthchecks."""

from urllib.parse import urlsplit

from checkerd.notify.http import post
from checkerd.notify.notice import DeliveryError, Notice, UrlDestination

_MOST_BYTES = 10_000  # a server of one's own keeps only the first so many
_SIGNALS_UNDER_WAY = {"start": "/start", "approval": "/log"}


def deliver(destination: UrlDestination, notice: Notice) -> None:
    parts = urlsplit(destination["url"])
    signal = _SIGNALS_UNDER_WAY.get(notice.event, "" if notice.is_healthy else "/fail")
    # The run's id pairs a start with its own end when runs overlap.
    query = [each for each in parts.query.split("&") if each and not each.startswith("rid=")]
    query.append(f"rid={notice.run['task_uuid']}")
    url = parts._replace(path=parts.path.rstrip("/") + signal, query="&".join(query)).geturl()
    body = notice.text_within(_MOST_BYTES, lambda text: len(text.encode()))
    answer = post(url, body.encode(), {"Content-Type": "text/plain; charset=utf-8"})
    # A ping that it ignores is answered 200 too, with the reason in brackets.
    if answer.startswith(b"OK ("):
        raise DeliveryError(f"Healthchecks ignored the ping: {answer.decode(errors='replace')}")
