"""Sends events to Sentry, as one issue per job."""

import uuid
from typing import Any, TypedDict, cast

from sentry_sdk.envelope import Envelope
from sentry_sdk.utils import Dsn

from checkerd.base.status import Status
from checkerd.notify.http import post
from checkerd.notify.notice import Notice

_MOST_CHARACTERS = 8000
_LONGEST_TAG = 200


class SentryDestination(TypedDict):
    dsn: str
    environment: str | None


def deliver(destination: SentryDestination, notice: Notice) -> None:
    # Posted here, since the SDK's own transport does not say whether an event arrived.
    subject, tags = notice.subject[:1000], notice.job | {"status": notice.run["task_status"]}
    event = {
        "event_id": _event_id(notice),
        "timestamp": notice.run["updated_at"],
        "platform": "other",
        "logger": "checkerd",
        "level": "info" if notice.is_healthy else "error",
        "server_name": notice.run["worker_node"],
        "environment": destination["environment"],
        "message": f"{subject}\n\n{notice.text(_MOST_CHARACTERS - len(subject))}",
        "fingerprint": ["checkerd", notice.event, *notice.job.values()],
        "tags": {name: value.replace("\n", " ")[:_LONGEST_TAG] for name, value in tags.items()},
    }
    envelope = Envelope(headers={"event_id": event["event_id"]})
    envelope.add_event(cast(Any, event))
    auth = Dsn(destination["dsn"]).to_auth()
    headers = {"X-Sentry-Auth": auth.to_header(), "Content-Type": "application/x-sentry-envelope"}
    post(auth.get_api_url(), envelope.serialize(), headers)


def _event_id(notice: Notice) -> str:
    """Returns an id for each event, since Sentry drops one that it has seen. The run's end gets the task's own."""
    task: str = notice.run["task_uuid"]
    if notice.run["task_status"] != Status.RUNNING and notice.event != "overdue":
        return task.replace("-", "")
    return uuid.uuid5(uuid.NAMESPACE_OID, f"{task} {notice.event} {notice.run['step']} {notice.run['updated_at']}").hex
