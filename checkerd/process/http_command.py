"""Makes a web request in a fork that prints the body, so limits, logs and restarts treat it like any command."""

import encodings.idna  # noqa: F401  (once, and not in every child)
import os
import signal
import sys
from contextlib import suppress
from urllib.parse import urljoin, urlsplit

from checkerd.base.syscalls import close_from
from checkerd.process.http_address import Address
from checkerd.process.http_client import HttpRequest, HttpResponse, WebError, answer_to
from checkerd.process.protocol import SILENCE_LIMIT, CommandSpec, is_wanted
from checkerd.process.secret_masking import Masker
from checkerd.process.tls import AUTHORITY_VARIABLES, shared_context

_REDIRECTS = (301, 302, 303, 307, 308)
_MOST_REDIRECTS = 20
# Any other header may be a credential, as X-Api-Key is.
_FOR_ANY_ORIGIN = ("accept", "accept-encoding", "accept-language", "content-type", "range", "user-agent")


def fork_request(spec: CommandSpec, stdout: int, stderr: int) -> int:
    """Returns the pid of a child that makes the request, once it has a session of its own."""
    if spec["request"]["url"].lower().startswith("https:") and spec["env"].keys().isdisjoint(AUTHORITY_VARIABLES):
        with suppress(OSError):
            shared_context()  # read once here, and not in every child
    set_up, being_set_up = os.pipe()
    try:
        if not (pid := os.fork()):
            _request_and_exit(spec, stdout, stderr)
    finally:
        os.close(being_set_up)
        os.read(set_up, 1)
        os.close(set_up)
    return pid


def _request_and_exit(spec: CommandSpec, stdout: int, stderr: int) -> None:
    status = 1
    try:
        os.setsid()
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
            signal.signal(number, signal.SIG_DFL)
        os.dup2(stdout, 1)
        os.dup2(stderr, 2)
        close_from(3)
        os.environ.update(spec["env"])
        _print_answer(spec)
        status = 0
    except Exception as error:
        os.write(2, os.fsencode(f"{str(error) or type(error).__name__}\n"))
    finally:
        os._exit(status)


def _print_answer(spec: CommandSpec) -> None:
    """Prints the body. Raises WebError unless the answer is whole and has a wanted status."""
    wanted = spec["request"]
    body = None if wanted["body"] is None else os.fsencode(wanted["body"])
    request = HttpRequest(wanted["method"], wanted["url"], wanted["headers"], body)
    for _ in range(_MOST_REDIRECTS + 1):
        with answer_to(request, spec["timeout"] or SILENCE_LIMIT) as answer:
            if is_wanted(answer.status, wanted["statuses"]):
                _print_body(answer)
                return
            location = answer.header("location")
            problem = f"status {answer.status} {answer.reason}" + (f", a redirect to {location}" if location else "")
            # Only on request: a login page must not pass for a healthy service.
            if not (wanted.get("redirects") and location and answer.status in _REDIRECTS):
                with suppress(WebError):
                    _print_body(answer)
                raise WebError(problem)
        try:
            request = _redirected(request, answer.status, location, Masker(spec.get("secrets", ())))
        except ValueError as error:
            raise WebError(f"{problem}, which is not followed: {error}") from None
    raise WebError(f"more than {_MOST_REDIRECTS} redirects, the last to {location}")


def _print_body(answer: HttpResponse) -> None:
    for data in answer.body():
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def _redirected(request: HttpRequest, status: int, location: str, secrets: Masker) -> HttpRequest:
    """Returns the next request. Raises ValueError, with the reason, if there must be none."""
    method, url, headers, body = request
    url = urljoin(url, location)
    old, new = Address.of(request.url), Address.of(url)
    if (old.scheme, new.scheme) == ("https", "http"):
        raise ValueError("it leads from https to http")
    if (status == 303 and method != "HEAD") or (status in (301, 302) and method == "POST"):
        method, body = "GET", None
        headers = {name: value for name, value in headers.items() if not name.lower().startswith("content-")}
    if new.origin != old.origin:
        if body and secrets.found_in(os.fsdecode(body)):
            raise ValueError("it would take a secret in the body to another server")
        headers = {
            name: value
            for name, value in headers.items()
            if name.lower() in _FOR_ANY_ORIGIN and not secrets.found_in(value)
        }
    elif not new.login:
        url = urlsplit(url)._replace(netloc=urlsplit(request.url).netloc).geturl()  # with its login
    return HttpRequest(method, url, headers, body)
