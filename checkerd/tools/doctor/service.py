"""Checks that the daemon runs, will run after a reboot, and has no faults of its own."""

import os
import shlex
from collections.abc import Iterator

from checkerd import __version__
from checkerd.api.deadline import TimeIsUp
from checkerd.api.nodes import DaemonStatus
from checkerd.tools.doctor.findings import AS_ROOT, Finding
from checkerd.tools.doctor.subject import PATIENCE, Subject

NOTIFIER_FAULT = "cannot notify "
_OUTAGE = "nothing new starts until it is back"
_MEND_DATABASE = (
    "mend PostgreSQL or the network, and checkerd reconnects by itself; or mend cluster.database, and restart"
)


def check_service(subject: Subject) -> Iterator[Finding]:
    unit, systemctl = subject.unit, subject.systemctl
    restart = f"{systemctl} restart {unit.name}" if unit else "restart checkerd"
    if subject.status:
        yield from _check_status(subject, subject.status, restart)
    elif isinstance(subject.silence, TimeIsUp):
        yield Finding("fault", f"the daemon did not answer in {PATIENCE:.0f} s", restart)
    elif subject.is_waiting_for_database:
        yield Finding("fault", str(subject.silence), _MEND_DATABASE)
    elif subject.pid is not None:
        yield Finding("fault", str(subject.silence), restart)
    elif str(subject.silence).startswith("no permission"):
        yield Finding("unchecked", "the daemon's socket is closed to you", f"{AS_ROOT}, or join the group 'checkerd'")
    elif not subject.places:
        yield Finding("unchecked", "the daemon's socket cannot be found, since the config did not load")
    else:
        start = f"checkerd --config {shlex.quote(subject.config)}" if os.path.exists(subject.config) else "checkerd"
        # A host that has only wrapped cron jobs needs no daemon.
        yield Finding(
            "warning" if subject.entries == {} else "fault",
            f"the daemon is not running: nothing answers at {subject.places.control_socket}",
            f"{systemctl} start {unit.name}" if unit else start,
        )
    if subject.unit_error:
        yield Finding("unchecked", f"systemd cannot be asked about the service: {subject.unit_error}")
    elif unit and (state := unit.value("UnitFileState")) != "enabled":
        unmask = f"{systemctl} unmask {'--runtime ' * state.endswith('runtime')}{unit.name} && "
        yield Finding(
            "warning" if subject.entries == {} or state in ("static", "generated", "indirect") else "fault",
            f"{unit.name} is {state}, so a reboot may leave the daemon down",
            f"{unmask * state.startswith('masked')}{systemctl} enable {unit.name}",
        )


def _check_status(subject: Subject, status: DaemonStatus, restart: str) -> Iterator[Finding]:
    for fault in status["faults"]:
        if fault.endswith(_OUTAGE):
            yield Finding("fault", fault, _MEND_DATABASE)
        elif not fault.startswith(NOTIFIER_FAULT):
            yield Finding("fault", fault, "remove the cause, then run 'checker reload'; the daemon's log has more")
    if status["version"] != __version__:
        yield Finding("warning", f"the daemon is version {status['version']}, and {__version__} is installed", restart)
    if subject.places and status["procedures_dir"] != subject.places.procedures_dir:
        problem = f"the daemon reads {status['procedures_dir']}, and the config says {subject.places.procedures_dir}"
        yield Finding("fault", problem, restart)
    yield Finding("ok", f"running as {subject.account.name}, process {status['pid']}")
