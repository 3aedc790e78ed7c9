"""Events for Sentry, one issue per job."""

from collections.abc import Mapping
from typing import Any, cast

from sentry_sdk.envelope import Envelope
from sentry_sdk.utils import Dsn

from checkerd.notify.http import post
from checkerd.notify.notice import Notice

_MOST_CHARACTERS = 8000


def deliver(destination: Mapping[str, Any], notice: Notice) -> None:
    # Posted here, since the SDK's own transport does not say whether an event arrived.
    event_id = notice.run["task_uuid"].replace("-", "")
    event = {
        "event_id": event_id,
        "timestamp": notice.run["updated_at"],
        "platform": "other",
        "logger": "checkerd",
        "level": "info" if notice.is_good_news else "error",
        "server_name": notice.run["worker_node"],
        "environment": destination["environment"],
        "message": f"{notice.subject}\n\n{notice.text(_MOST_CHARACTERS - len(notice.subject[:1000]))}",
        "fingerprint": ["checkerd", notice.event, *notice.job.values()],
        "tags": notice.job | {"status": notice.run["task_status"]},
    }
    if notice.event == "start":
        event["event_id"] = event_id[::-1]  # the end of the run has the same task id
    envelope = Envelope(headers={"event_id": event["event_id"]})
    envelope.add_event(cast(Any, event))
    auth = Dsn(destination["dsn"]).to_auth()
    headers = {"X-Sentry-Auth": auth.to_header(), "Content-Type": "application/x-sentry-envelope"}
    post(auth.get_api_url(), envelope.serialize(), headers)
