"""Checks that the daemon runs, will run after a reboot, and has no faults of its own."""

import os
import shlex
from collections.abc import Iterator
from itertools import zip_longest

from checkerd import __version__
from checkerd.api.deadline import TimeIsUp
from checkerd.api.nodes import DaemonStatus
from checkerd.base.errors import NoPermission
from checkerd.tools.doctor.findings import AS_ROOT, Finding
from checkerd.tools.doctor.host import PATIENCE, Host

_MEND_DATABASE = (
    "mend PostgreSQL or the network, and checkerd reconnects by itself; or mend cluster.database, and restart"
)


def check_service(host: Host) -> Iterator[Finding]:
    unit, systemctl = host.unit, host.systemctl
    restart = f"{systemctl} restart {unit.name}" if unit else "restart checkerd"
    if host.status:
        yield from _check_status(host, host.status, restart)
    elif isinstance(host.silence, TimeIsUp):
        yield Finding("fault", f"the daemon did not answer in {PATIENCE:.0f} s", restart)
    elif host.pid is not None:
        yield Finding("fault", str(host.silence), restart)
    elif isinstance(host.silence, NoPermission):
        yield Finding("unchecked", "the daemon's socket is closed to you", f"{AS_ROOT}, or join the group 'checkerd'")
    elif not host.places:
        yield Finding("unchecked", "the daemon's socket cannot be found, since the config did not load")
    else:
        start = f"checkerd --config {shlex.quote(host.config)}" if os.path.exists(host.config) else "checkerd"
        # A host that has only wrapped cron jobs needs no daemon.
        yield Finding(
            "warning" if host.entries == {} else "fault",
            f"the daemon is not running: nothing answers at {host.places.control_socket}",
            f"{systemctl} start {unit.name}" if unit else start,
        )
    if host.unit_error:
        yield Finding("unchecked", f"systemd cannot be asked about the service: {host.unit_error}")
    elif unit and (state := unit.value("UnitFileState")) != "enabled":
        unmask = f"{systemctl} unmask {'--runtime ' * state.endswith('runtime')}{unit.name} && "
        yield Finding(
            "warning" if host.entries == {} or state in ("static", "generated", "indirect") else "fault",
            f"{unit.name} is {state}, so a reboot may leave the daemon down",
            f"{unmask * state.startswith('masked')}{systemctl} enable {unit.name}",
        )


def _check_status(host: Host, status: DaemonStatus, restart: str) -> Iterator[Finding]:
    # A daemon that has not been restarted since an upgrade may not name the parts.
    for fault, part in zip_longest(status["faults"], status.get("fault_parts", ())):
        if part == "cluster" and (cluster := status.get("cluster")) and not cluster["database_up"]:
            yield Finding("fault", fault, _MEND_DATABASE)
        elif part != "notifier":
            yield Finding("fault", fault, "remove the cause, then run 'checker reload'; the daemon's log has more")
    if status["version"] != __version__:
        yield Finding("warning", f"the daemon is version {status['version']}, and {__version__} is installed", restart)
    if host.places and status["procedures_dir"] != host.places.procedures_dir:
        problem = f"the daemon reads {status['procedures_dir']}, and the config says {host.places.procedures_dir}"
        yield Finding("fault", problem, restart)
    yield Finding("ok", f"running as {host.account.name}, process {status['pid']}")
