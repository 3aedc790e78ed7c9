"""Makes the notifiers' web requests."""

from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urlsplit

from checkerd.notify.notice import DeliveryError
from checkerd.process.http_client import HttpRequest, WebError, answer_to

_SILENCE_LIMIT = 30.0
_MOST_READ, _MOST_QUOTED = 4096, 200


def post(url: str, body: bytes, headers: Mapping[str, str]) -> bytes:
    """Returns the start of the answer. Raises DeliveryError, for a redirect too: it could drop the body."""
    host, said = urlsplit(url).hostname, b""
    try:
        # An error in the body is ignored: the status tells whether it was taken, and then it must not be sent again.
        with answer_to(HttpRequest("POST", url, headers, body), _SILENCE_LIMIT) as answer, suppress(WebError):
            for piece in answer.body():
                if len(said := said + piece) >= _MOST_READ:
                    break
    except WebError as error:
        raise DeliveryError(f"cannot reach {host}: {error}") from None
    if answer.status not in range(200, 300):
        quoted = said[:_MOST_QUOTED].decode(errors="replace").strip()
        raise DeliveryError(f"{host} answered {answer.status} {answer.reason}: {quoted}", status=answer.status)
    return said[:_MOST_READ]
