"""Anything that Apprise has a URL for: Telegram, Slack, webhooks and the rest."""

import json
import re
from collections.abc import Mapping
from typing import Any

import apprise

from checkerd.notify.chat_transport import replace_defaults, watch_statuses
from checkerd.notify.notice import DeliveryError, Notice

_MENTION = re.compile(r"(?<!\w)@(?=\w)|<(?=[!@#])")
_MOST_CHARACTERS = 4000
# These draw Markdown in what Apprise sends them as plain text. Zulip has no escapes, so the body goes in a code block.
_ALWAYS_MARKDOWN = ("Discord", "Guilded", "Mattermost", "Revolt", "Zulip")
_HAS_PLAIN_TITLE = ("Zulip",)


def deliver(destination: Mapping[str, Any], notice: Notice) -> None:
    replace_defaults()
    # Followed, a redirect makes a POST a GET with no body, which looks delivered.
    # With a timeout or async_mode, Apprise would send from a small pool of threads, which dead servers could fill.
    asset = apprise.AppriseAsset(app_id="checkerd", http_redirects=False, async_mode=False, service_timeout=0)
    service = apprise.Apprise.instantiate(destination["url"], asset=asset)
    if not service:
        raise DeliveryError("Apprise does not accept the URL; check it against that service's page in its manual")
    title, body = compose(service, notice)
    kind = apprise.NotifyType.SUCCESS if notice.is_healthy else apprise.NotifyType.FAILURE
    statuses = watch_statuses()
    if not (result := apprise.Apprise(service).notify(body, title, kind, body_format=apprise.NotifyFormat.TEXT)):
        problem = "\n".join(entry.message for entry in result.logs()) or "the service did not take it"
        raise DeliveryError(problem, status=statuses[-1] if statuses else None)


def compose(service: apprise.NotifyBase, notice: Notice) -> tuple[str, str]:
    """Returns a title and a body that fit the service, and in which nothing is markup or a mention."""
    name, is_sent_as_text = str(service.service_name), service.resolve_format("text") == apprise.NotifyFormat.TEXT
    needs_code_block = name in _ALWAYS_MARKDOWN and is_sent_as_text
    size_of = _sent_bytes if service.maxlen_in_bytes else _sent_length

    def protect(text: str) -> str:
        return _code_block(_quiet(text)) if needs_code_block else _quiet(text)

    title = _quiet(" ".join(notice.subject.split())[:200])
    if needs_code_block and name not in _HAS_PLAIN_TITLE:
        title = re.sub(r"[\\`*_~|#<>[\]]", r"\\\g<0>", title)
    room = max(min(service.body_maxlen, _MOST_CHARACTERS) - size_of(title) - 20, 20)
    return title, protect(notice.text_within(room, lambda text: size_of(protect(text))))


def _sent_length(text: str) -> int:
    """At worst: services count UTF-16 units."""
    return len(text.encode("utf-16-le")) // 2 + _escapes(text)


def _sent_bytes(text: str) -> int:
    """At worst: ntfy limits the JSON around the text too."""
    return len(json.dumps(text, ensure_ascii=False).encode()) + _escapes(text)


def _escapes(text: str) -> int:
    """Markdown needs a backslash before its punctuation."""
    return len(re.findall(r"[\\`*_{}[\]()<>#+\-.!|~=]", text))


def _quiet(text: str) -> str:
    """A job that prints @everyone or <!channel> must not page them."""
    return _MENTION.sub(lambda start: start[0] + "\u200b", text)


def _code_block(text: str) -> str:
    """Discord ends a block at any three backticks, however long its fence."""
    return "```\n" + re.sub("`(?=`)", "`\u200b", text) + "\n```"
