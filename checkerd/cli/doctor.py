"""Carries out `checker doctor`."""

import gc
import re
from collections import Counter
from collections.abc import Callable, Iterator

from checkerd.api.deadline import TimeIsUp
from checkerd.api.options import Request
from checkerd.base.errors import Refused
from checkerd.cli.terminal import harmless, print_json, styled
from checkerd.schedule.systemd import SystemctlError
from checkerd.tools.doctor.alerts import check_alerts
from checkerd.tools.doctor.cluster import check_cluster
from checkerd.tools.doctor.config import check_config
from checkerd.tools.doctor.findings import Finding, merged, some_of
from checkerd.tools.doctor.folders import check_folders
from checkerd.tools.doctor.host import Host
from checkerd.tools.doctor.jobs import check_jobs
from checkerd.tools.doctor.metrics import check_metrics
from checkerd.tools.doctor.notifiers import check_notifiers
from checkerd.tools.doctor.procedures import check_procedures
from checkerd.tools.doctor.programs import check_programs
from checkerd.tools.doctor.service import check_service
from checkerd.tools.doctor.timers import check_timers
from checkerd.tools.doctor.variables import check_variables

_CHECKS = {
    "config": check_config,
    "daemon": check_service,
    "cluster": check_cluster,
    "folders": check_folders,
    "metrics": check_metrics,
    "procedures": check_procedures,
    "jobs": check_jobs,
    "timers": check_timers,
    "notifiers": check_notifiers,
    "alerts": check_alerts,
    "programs": check_programs,
    "variables": check_variables,
}
_COLOURS = {"ok": "green", "warning": "yellow", "unchecked": "cyan", "fault": "red"}
_INDENT = " " * 23
# A server's answer or a load error may quote one, and a notifier's URL is its password.
_URL = re.compile(r"\w+://[^\s'\"]+")


def examine(request: Request) -> int:
    gc.disable()  # loading thousands of procedures makes little garbage
    host = Host(request.config)
    findings = [(name, finding) for name, check in _CHECKS.items() for finding in _run(check, host)]
    counts = Counter(finding.level for _, finding in findings)
    if request.as_json:
        print_json([{"check": name} | finding._asdict() for name, finding in findings])
    else:
        for name, finding in findings:
            _show(name, finding)
        print(f"\nfaults: {counts['fault']}, warnings: {counts['warning']}, unchecked: {counts['unchecked']}")
    return 1 if counts["fault"] else 0


def _run(check: Callable[[Host], Iterator[Finding]], host: Host) -> list[Finding]:
    """Returns a check's findings, with its `ok` only if it has nothing else to say."""
    findings: list[Finding] = []
    try:
        findings.extend(check(host))
    except (OSError, Refused, SystemctlError, TimeIsUp) as error:
        reason = str(error) or "the daemon stopped answering"
        findings.append(Finding("fault", f"this check could not finish: {reason}", "mend that, and run it again"))
    shown = merged([finding for finding in findings if finding.level != "ok"] or findings)
    return [finding._replace(message=_printable(finding.message)) for finding in shown]


def _printable(message: str) -> str:
    return _URL.sub("<URL>", message).encode(errors="backslashreplace").decode()


def _show(name: str, finding: Finding) -> None:
    lines = finding.message.splitlines()
    lines += [f"in: {some_of(finding.procedures)}"] * bool(finding.procedures)
    lines += [f"fix: {finding.fix}"] * bool(finding.fix)
    level = styled(finding.level.ljust(11), fg=_COLOURS[finding.level])
    print(level + name.ljust(12) + harmless(f"\n{_INDENT}".join(lines)))
