"""Checks that someone would learn of a scheduled run's failure."""

from collections.abc import Iterator

from checkerd.language.notifiers import Notifier
from checkerd.notify.outbox import SWITCHES
from checkerd.tools.doctor.findings import Finding
from checkerd.tools.doctor.host import Host
from checkerd.tools.doctor.metrics import check_exporters
from checkerd.tools.doctor.procedures import unread_procedures

_FIX = "list a notifier that takes 'failure' in their 'notify', or in 'defaults.notify' of checkerd.yaml"


def check_alerts(host: Host) -> Iterator[Finding]:
    yield from unread_procedures(host)
    if not (settings := host.settings):
        return
    scheduled = {row["name"] for row in host.rows if row["schedule"]}
    untold = tuple(
        procedure.name
        for procedure in host.procedures_for_this_node
        if (procedure.config.schedule or procedure.name in scheduled)
        and not any(
            _shows_failure(settings.notifiers[each] if isinstance(each, str) else each)
            for each in procedure.config.notify
        )
    )
    if not untold:
        yield Finding("ok", "every scheduled procedure has a notifier for its failures")
        return
    exporters = {finding.level for finding in check_exporters(settings.places.textfile_dir)}
    if "ok" in exporters:
        problem = "no notifier is told of a failure, so only an alert rule in Prometheus would show it"
        yield Finding("warning", problem, f"alert on checkerd_procedure_last_run_success == 0, or {_FIX}", untold)
    elif "unchecked" in exporters:
        yield Finding("unchecked", "no notifier is told of a failure, and Prometheus may not see it", _FIX, untold)
    else:
        problem = "a failure would reach nobody: no notifier is told, and no node_exporter reads the metrics"
        yield Finding("fault", problem, _FIX, untold)


def _shows_failure(notifier: Notifier) -> bool:
    """Returns whether it takes failures, or is a dead-man's switch that shows them by the missing success."""
    return "failure" in notifier.events or (notifier.kind in SWITCHES and "success" in notifier.events)
