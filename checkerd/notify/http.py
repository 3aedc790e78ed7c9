"""The one way that notifiers make a web request."""

from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urlsplit

from checkerd.notify.notice import DeliveryError
from checkerd.process.http_client import Answer, Request, WebError, answer_to

_SILENCE_LIMIT = 30.0
_MOST_READ, _MOST_QUOTED = 4096, 200


def post(url: str, body: bytes, headers: Mapping[str, str]) -> bytes:
    """Returns the start of the answer. Raises DeliveryError, for a redirect too: it could drop the body."""
    host = urlsplit(url).hostname
    try:
        with answer_to(Request("POST", url, headers, body), _SILENCE_LIMIT) as answer:
            said = _start_of(answer)
    except WebError as error:
        raise DeliveryError(f"cannot reach {host}: {error}") from None
    if answer.status not in range(200, 300):
        quoted = said[:_MOST_QUOTED].decode(errors="replace").strip()
        raise DeliveryError(f"{host} answered {answer.status} {answer.reason}: {quoted}", status=answer.status)
    return said


def _start_of(answer: Answer) -> bytes:
    said = b""
    # The status tells whether it was taken, and one that was must not be sent again.
    with suppress(WebError):
        for piece in answer.body():
            if len(said := said + piece) >= _MOST_READ:
                break
    return said[:_MOST_READ]
