"""Shows the states of this node's jobs, as the daemon judges them."""

from collections.abc import Iterator

from checkerd.api.health import ListHealth, job_arguments
from checkerd.tools.doctor.findings import Finding, Level
from checkerd.tools.doctor.host import Host


def check_jobs(host: Host) -> Iterator[Finding]:
    if not host.status:
        yield Finding("unchecked", "the jobs' states are known only to a daemon that answers")
        return
    jobs = host.ask(ListHealth(only_this_node=True))
    for job in jobs:
        name, show = job_arguments(job["name"]), f"checker job show {job_arguments(job['name'], job['user'])}"
        # A broken file is shown in full by the check of the procedures.
        first = {each["state"]: each for each in reversed(job["states"]) if each["state"] != "broken"}
        for state, each in reversed(first.items()):
            reason = f"{each['instance']}: {each['reason']}" if each["instance"] else each["reason"]
            fix = f"checker procedure resume {name}" if state == "paused" else show
            level: Level = "warning" if state in ("paused", "needs-approval") else "fault"
            yield Finding(level, f"{state}: {reason}", fix, (job["name"],))
    yield Finding("ok", f"none of {len(jobs)} needs attention")
