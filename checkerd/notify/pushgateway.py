"""Pushes a job's figures to a Prometheus Pushgateway as the textfile has them, so that the same alerts fire."""

import math
from base64 import urlsafe_b64encode
from datetime import datetime

from checkerd.base.status import Status
from checkerd.metrics.exposition import ProcedureFigures, procedures_text
from checkerd.metrics.series import LastRun, Series, note_plain_run
from checkerd.notify.http import post
from checkerd.notify.notice import Figures, Notice, UrlDestination


def deliver(destination: UrlDestination, notice: Notice) -> None:
    figures = notice.figures or _figures_of_run(notice)
    # From 0, since no rule can tell that a pushed counter is new.
    series: Series = {**figures.series, "totals": {Status.MISSED: 0} | figures.series.get("totals", {})}
    # The gateway keeps a series that a push leaves out. That suits the last success, and NaN clears these two.
    next_runs = {"": figures.next_run or math.nan}
    job = ProcedureFigures(notice.job, None, None, {"": series}, {"": figures.running_since}, next_runs)
    text = procedures_text([job._replace(stuck_after=figures.stuck_after)])
    # One group for all nodes, or a failure on one would outlast a success on the next.
    group = notice.job | {"instance": "vip" if notice.run["run_on_vip"] else notice.run["worker_node"]}
    # Some versions of the library write a space as +, which the gateway keeps.
    path = "".join(
        f"/{name}@base64/{urlsafe_b64encode(value.encode()).decode() or '='}" for name, value in group.items()
    )
    url = f"{destination['url'].rstrip('/')}/metrics/job/checkerd{path}"
    post(url, text, {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})


def _figures_of_run(notice: Notice) -> Figures:
    """Returns the figures of this run alone, for a notice with no job behind it, such as a test."""
    run, series = notice.run, Series()
    if run["task_status"] != Status.RUNNING:
        last = LastRun(
            task=run["task_uuid"],
            status=run["task_status"],
            finished=datetime.fromisoformat(run["updated_at"]).timestamp(),
            duration=run["duration_seconds"] or 0,
            cpu_seconds=0,
            max_rss_bytes=0,
        )
        note_plain_run(series, last, last["finished"], run["run_error"])
    return Figures(series)
