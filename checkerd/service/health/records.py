"""Turns findings into what the operations answer with."""

import shlex
from collections.abc import Iterable, Sequence

from checkerd.api.health import StateRecord, job_arguments
from checkerd.base.times import iso_time
from checkerd.health.states import Finding, Lateness, State


def state_records(held: Iterable[Finding]) -> list[StateRecord]:
    """Returns a record for the first finding of each state, instance and node."""
    records: dict[object, StateRecord] = {}
    for each in held:
        record = StateRecord(
            state=each.state.value,
            since=iso_time(min(max(each.since, 0), 1e11)),  # it may be another node's word
            reason=each.reason,
            instance=each.instance or None,
            task_uuid=each.task,
        )
        if each.node:
            record["node"] = each.node
        records.setdefault((each.state, each.instance, each.node), record)
    return list(records.values())


def next_commands(name: str, user: str | None, held: Sequence[Finding]) -> list[str]:
    """Returns shell lines for looking into the first finding of each state, and for ending it."""
    job = job_arguments(name, user)
    first = {each.state: each for each in reversed(held)}
    commands = [
        command
        for state in State
        if state in first
        for command in (_for_wrapped_job(first[state], user) if user else _for_procedure(first[state], job))
    ]
    if State.FAILING in first or State.OVERDUE in first:
        commands.append(f"checker job acknowledge {job}")
    return list(dict.fromkeys(commands))


def _for_procedure(finding: Finding, job: str) -> list[str]:
    task = shlex.quote(finding.task or "")
    match finding.state:
        case State.FAILING:
            return [f"checker task logs {task}", f"checker task retry {task}"]
        case State.STUCK if finding.task:
            return [f"checker task logs {task}", f"checker task cancel {task}"]
        case State.STUCK:
            return ["checker node list"]
        case State.OVERDUE if finding.lateness == Lateness.QUEUE:
            return [f"checker task show {task}"]
        case State.OVERDUE:
            return ["checker doctor", f"checker procedure execute {job}"]
        case State.BROKEN:
            return [f"checker procedure show {job}"]
        case State.NEEDS_APPROVAL:
            return [f"checker task approve {task}"]
        case State.PAUSED:
            return [f"checker procedure resume {job}"]


def _for_wrapped_job(finding: Finding, user: str) -> list[str]:
    if finding.state == State.FAILING:
        return [f"checker task show {shlex.quote(finding.task or '')}"]
    return [f"{'ps -f --forest' if finding.state == State.STUCK else 'crontab -l'} -u {shlex.quote(user)}"]
