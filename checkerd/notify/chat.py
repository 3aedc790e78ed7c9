"""Delivers to anything that Apprise has a URL for: Telegram, Slack, webhooks and the rest."""

import json
import re
import ssl
from contextvars import ContextVar
from functools import cache
from typing import Any

import apprise
import requests
from requests.adapters import HTTPAdapter

from checkerd.notify.notice import DeliveryError, Notice, UrlDestination
from checkerd.process.tls import client_context

_MENTION = re.compile(r"(?<!\w)@(?=\w)|<(?=[!@#])")
_MOST_CHARACTERS = 4000
# These draw Markdown in what Apprise sends them as plain text. Zulip has no escapes, so the body goes in a code block.
_ALWAYS_MARKDOWN = ("Discord", "Guilded", "Mattermost", "Revolt", "Zulip")
_HAS_PLAIN_TITLE = ("Zulip",)
_statuses: ContextVar[list[int]] = ContextVar("statuses")  # of the answers that this thread's try has had
_shared_context = cache(client_context)


def deliver(destination: UrlDestination, notice: Notice) -> None:
    _replace_defaults()
    # Followed, a redirect makes a POST a GET with no body, which looks delivered.
    # With a timeout or async_mode, Apprise would send from a small pool of threads, which dead servers could fill.
    asset = apprise.AppriseAsset(app_id="checkerd", http_redirects=False, async_mode=False, service_timeout=0)
    service = apprise.Apprise.instantiate(destination["url"], asset=asset)
    if not service:
        raise DeliveryError("Apprise does not accept the URL; check it against that service's page in its manual")
    title, body = compose(service, notice)
    kind = apprise.NotifyType.SUCCESS if notice.is_healthy else apprise.NotifyType.FAILURE
    statuses: list[int] = []
    _statuses.set(statuses)
    if not (result := apprise.Apprise(service).notify(body, title, kind, body_format=apprise.NotifyFormat.TEXT)):
        problem = "\n".join(entry.message for entry in result.logs()) or "the service did not take it"
        raise DeliveryError(problem, status=statuses[-1] if statuses else None)


def compose(service: apprise.NotifyBase, notice: Notice) -> tuple[str, str]:
    """Returns a title and a body that fit the service, and in which nothing is markup or a mention."""
    name, is_sent_as_text = str(service.service_name), service.resolve_format("text") == apprise.NotifyFormat.TEXT
    needs_code_block = name in _ALWAYS_MARKDOWN and is_sent_as_text
    size_of = _sent_bytes if service.maxlen_in_bytes else _sent_length

    def protect(text: str) -> str:
        return _code_block(_without_mentions(text)) if needs_code_block else _without_mentions(text)

    title = _without_mentions(" ".join(notice.subject.split())[:200])
    if needs_code_block and name not in _HAS_PLAIN_TITLE:
        title = re.sub(r"[\\`*_~|#<>[\]]", r"\\\g<0>", title)
    room = max(min(service.body_maxlen, _MOST_CHARACTERS) - size_of(title) - 20, 20)
    return title, protect(notice.text_within(room, lambda text: size_of(protect(text))))


def _sent_length(text: str) -> int:
    """Returns the most that the text can count for, at a service that counts UTF-16 units."""
    return len(text.encode("utf-16-le")) // 2 + _count_escapes(text)


def _sent_bytes(text: str) -> int:
    """Returns the most bytes that the text can take, with the JSON around it, which ntfy counts too."""
    return len(json.dumps(text, ensure_ascii=False).encode()) + _count_escapes(text)


def _count_escapes(text: str) -> int:
    """Returns how many backslashes Markdown needs before the text's punctuation."""
    return len(re.findall(r"[\\`*_{}[\]()<>#+\-.!|~=]", text))


def _without_mentions(text: str) -> str:
    """Breaks up @everyone, <!channel> and the like, so that a job which prints one pages nobody."""
    return _MENTION.sub(lambda start: start[0] + "\u200b", text)


def _code_block(text: str) -> str:
    """Fences the text and breaks up its backticks, since Discord ends a block at any three."""
    return "```\n" + re.sub("`(?=`)", "`\u200b", text) + "\n```"


class _Adapter(HTTPAdapter):
    """Gives Apprise checkerd's trust in certificates, and notes the statuses that Apprise keeps to itself."""

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> tuple[Any, Any]:
        host, pool = super().build_connection_pool_key_attributes(request, verify, cert)
        if verify and host["scheme"] == "https":
            # A client's certificate is loaded into the context, so that one cannot be shared.
            pool["ssl_context"] = client_context() if cert else _shared_context()
        return host, pool

    def build_response(self, req: Any, resp: Any) -> requests.Response:
        _statuses.get([]).append(resp.status)
        return super().build_response(req, resp)


def _replace_defaults() -> None:
    """Changes this whole process, since Apprise takes no session for the web and no context for mail, IRC or XMPP."""
    requests.sessions.HTTPAdapter = _Adapter  # type: ignore[attr-defined]
    ssl.create_default_context = lambda *purpose, **authorities: client_context()
