"""Shows jobs' health to a person."""

from collections.abc import Iterator

from checkerd.api.health import FailureRecord, HealthDetails, HealthRecord, StateRecord
from checkerd.cli.terminal import compact, harmless, local_time, print_fields, print_table

FOR_ANOTHER_NODE = "for another node"
_MOST_STATES_SHOWN = 20


def show_jobs(jobs: list[HealthRecord]) -> None:
    print_table(("NAME", "KIND", "STATE", "SINCE", "REASON"), (row for job in jobs for row in _rows(job)))


def _rows(job: HealthRecord) -> Iterator[tuple[str, ...]]:
    """Yields a row for each state, which stands for all the instances and nodes that are in it."""
    kind = f"{job['kind']} ({job['user']})" if job["user"] else job["kind"]
    alike: dict[str, list[StateRecord]] = {}
    for each in job["states"]:
        alike.setdefault(each["state"], []).append(each)
    for state, (first, *others) in alike.items():
        more = f" [and {len(others)} more]" if others else ""
        yield job["name"], kind, state, local_time(first["since"]), placed_reason(first) + more
    if not alike:
        yield job["name"], kind, "ok", "", FOR_ANOTHER_NODE * job["for_another_node"]


def placed_reason(record: StateRecord) -> str:
    """Returns the reason, after the instance and the node that it is about."""
    place = " ".join(filter(None, (record["instance"], f"on {record['node']}" if "node" in record else None)))
    return f"{place}: {record['reason']}" if place else record["reason"]


def show_job(job: HealthDetails) -> None:
    states = [f"{each['state']} since {local_time(each['since'])}: {placed_reason(each)}" for each in job["states"]]
    hidden, acknowledged = len(states) - _MOST_STATES_SHOWN, job["acknowledged"]
    failures = [
        *map(_failure, job["open_failures"]),
        *[f"and {job['more_failures']} more"] * bool(job["more_failures"]),
    ]
    print_fields(
        {
            "job": job["name"],
            "kind": f"wrapped, of {job['user']}" if job["user"] else job["kind"],
            "description": job["description"],
            "state": "\n".join(states[:_MOST_STATES_SHOWN] + [f"and {hidden} more"] * (hidden > 0)) or "ok",
            "failing since": local_time(job["failing_since"]),
            "open failures": "\n".join(failures),
            "acknowledged": acknowledged
            and ": ".join(
                filter(None, (f"by {acknowledged['by']} at {local_time(acknowledged['at'])}", acknowledged["note"]))
            ),
            "last run": job["last_status"] and f"{job['last_status']} at {local_time(job['last_run_at'])}",
            "last missed": job["last_missed"] and job["last_missed"].removeprefix("Missed: "),
            "next run": FOR_ANOTHER_NODE if job["for_another_node"] else local_time(job["next_run_at"]),
            "what to run": "\n".join(job["next_commands"]),
        }
    )


def _failure(failure: FailureRecord) -> str:
    parts = (
        local_time(failure["last_at"]),
        f"task {failure['task_uuid'][:8]}",
        failure["instance"],
        failure["vars"] and f"with {compact(failure['vars'])}",
        failure["step"] and f"at step {failure['step']}",
        failure["count"] > 1 and f"{failure['count']} times since {local_time(failure['first_at'])}",
    )
    return f"{', '.join(str(part) for part in parts if part)}\n  {' '.join(failure['run_error'].split())}"


def show_acknowledged(job: HealthDetails) -> None:
    # Another node takes a moment to hear of it.
    left = dict.fromkeys(each["state"] for each in job["states"] if each["state"] not in ("failing", "overdue"))
    print(harmless(f"{job['name']}: acknowledged" + (f"; it is still {', '.join(left)}" if left else "")))
