"""A timer for each of many procedures, under real systemd on a throwaway host."""

import json
import os
import time
from datetime import datetime

from tests.bench.contenders import poll
from tests.bench.rows import timed
from tests.harness import BIN
from tests.system.host import Host

_COUNT = "systemctl list-units --type timer --state active --no-legend 'checkerd-*' | wc -l"


def _times(host, count):
    def define(first, last):
        text = "{steps: {s: {action: {const: 1}}}, config: {schedule: '$((n % 60)) 3 1 1 *'}}"
        host.sh(f'for n in $(seq {first} {last}); do echo "{text}" >/etc/checkerd/procedures/job$n.yaml; done')

    def start():
        host.sh(f"systemd-run --unit checkerd --service-type notify {BIN}/checkerd")
        poll(lambda: int(host.sh(_COUNT)) == count, interval=1, limit=900)

    def add_one():
        define(0, 0)
        poll(lambda: host.is_active("checkerd-job0.timer"), interval=0.1)

    host.sh("mkdir -p /etc/checkerd/procedures")
    define(1, count)
    return timed(start), timed(add_one)


def _due_at_once(host, count):
    """Returns the whole host's seconds of CPU, and how late the last task was made."""
    due = int(time.time()) + 30
    text = f"{{steps: {{s: {{action: {{const: 1}}}}}}, config: {{schedule: '{time.strftime('%F %T UTC', time.gmtime(due))}'}}}}"
    host.sh("mkdir -p /etc/checkerd/procedures")
    host.sh(f'for n in $(seq {count}); do echo "{text}" >/etc/checkerd/procedures/job$n.yaml; done')
    host.sh(f"systemd-run --unit checkerd --service-type notify {BIN}/checkerd")
    poll(lambda: int(host.sh(_COUNT)) == count, interval=1, limit=25)

    def cpu_at(moment):
        time.sleep(moment - time.time())
        return int(host.sh("grep usage_usec /sys/fs/cgroup/cpu.stat").split()[1]) / 1e6

    before = cpu_at(due - 1)
    cpu = cpu_at(due + 30) - before
    listing = host.sh(f"{BIN}/checker task list --status success --limit {2 * count} --json")
    made = [datetime.fromisoformat(task["created_at"]).timestamp() for task in json.loads(listing)]
    assert len(made) == count
    return cpu, max(made) - due


def _row(folder, measure, count):
    folder.mkdir()
    host = Host(folder)
    try:
        host.await_boot()
        print(f"| {count:,} | {' | '.join(f'{each:.1f} s' for each in measure(host, count))} |", flush=True)
    finally:
        host.halt()


def timers_table(folder):
    if os.geteuid() != 0:
        return print("\nThe timers need root, to boot a test host.")
    print("\n| systemd timers | from the start until all are active | one more |\n|---|---|---|")
    for count in (1000, 10_000):
        _row(folder / str(count), _times, count)
    print("\n| timers due in one second | CPU of the whole host | the last task is late by |\n|---|---|---|")
    _row(folder / "at-once", _due_at_once, 500)
    return None
