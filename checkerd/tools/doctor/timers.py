"""Checks that schedules will fire."""

import os
from collections.abc import Iterator
from shlex import quote

import anyio

from checkerd.api.procedures import ShowProcedure
from checkerd.tools.doctor.findings import Finding
from checkerd.tools.doctor.host import Host
from checkerd.tools.doctor.unit import SERVICE

_IF_MEANT = "; if that is meant, use 'checker procedure pause'"


def check_timers(host: Host) -> Iterator[Finding]:
    if not host.status:
        yield Finding("unchecked", "timers are known only to a daemon that answers")
        return
    scheduled = [row["name"] for row in host.rows if row["schedule"] and not row["paused"]]
    if host.status["scheduler"] == "systemd" and scheduled:
        yield from _check_units(host, scheduled)
    yield Finding("ok", f"{len(scheduled)} scheduled, by the {host.status['scheduler']} scheduler")


def _check_units(host: Host, scheduled: list[str]) -> Iterator[Finding]:
    manager, systemctl = host.manager, host.systemctl
    if manager.is_user and host.account.uid != os.geteuid():
        yield Finding("unchecked", "the timers are another user's", f"run 'checker doctor' as {host.account.name}")
        return
    states, masked = anyio.run(manager.timer_states), anyio.run(manager.masked_timers)
    for name in scheduled:
        schedules = host.ask(ShowProcedure(name=name))["schedules"]
        for timer in filter(None, (each["timer"] for each in schedules)):
            start = f"{systemctl} start {quote(timer)}"
            if timer in masked:
                scope = "--runtime " * os.path.islink(f"{manager.unit_folder}/{timer}")
                # A mask in /run has taken the place of the unit's file, which only a start of the daemon writes again.
                rewrite = f"{systemctl} restart {host.unit.name if host.unit else SERVICE} && checker reload && "
                fix = f"{systemctl} unmask {scope}{quote(timer)} && {rewrite * bool(scope)}{start}"
                yield Finding("fault", f"{timer} is masked, so its schedule does not fire", fix + _IF_MEANT, (name,))
            elif states.get(timer) == "failed":
                problem = f"{timer} has failed; its schedule still runs, and the daemon will start it again"
                yield Finding("warning", problem, f"{systemctl} status {quote(timer)}", (name,))
            elif states.get(timer) != "active":
                yield Finding("fault", f"{timer} is stopped, so its schedule does not fire", start + _IF_MEANT, (name,))
