"""Shows each of the daemon's answers to a person."""

from collections.abc import Callable
from typing import Any

from checkerd.api import health, nodes, procedures, tasks
from checkerd.api.nodes import ClusterStatus, DaemonStatus, NodeRecord
from checkerd.api.operation import Operation
from checkerd.api.procedures import ProcedureDetails, ProcedureRecord, ScheduleRecord, TickRecord, VariableRecord
from checkerd.base.status import FAILED, Status
from checkerd.base.task_record import Approval, TaskRecord
from checkerd.base.times import show_duration
from checkerd.cli import health_views
from checkerd.cli.terminal import compact, complain, harmless, local_time, print_fields, print_table, status_text

_MOST_STATES = 10


def show_status(status: DaemonStatus) -> None:
    broken = f", {len(status['broken'])} broken: {', '.join(status['broken'])}" if status["broken"] else ""
    print_fields(
        {
            "daemon": f"checkerd {status['version']}, pid {status['pid']}, up since {local_time(status['started_at'])}",
            "node": f"{status['node']} ({status['node_uuid']})",
            "cluster": status["cluster"] and _cluster(status["cluster"]),
            "config": status["config"],
            "procedures": f"{status['procedures']} in {status['procedures_dir']}{broken}",
            "schedules": f"{status['schedules']}, on the {status['scheduler']} scheduler",
            "tasks": f"{status['running']} running, {status['pending']} pending",
            "notifications": status["notifications_pending"] and f"{status['notifications_pending']} pending",
            "faults": "\n".join(status["faults"]),
        }
    )


def _cluster(cluster: ClusterStatus) -> str:
    parts = (
        f"{cluster['database']} is {'up' if cluster['database_up'] else 'away'}",
        cluster["holds_vip"] and "this node holds the VIP",
        cluster["silent_nodes"] and f"{cluster['silent_nodes']} silent; see 'checker node list'",
    )
    return ", ".join(str(part) for part in parts if part)


def show_nodes(records: list[NodeRecord]) -> None:
    print_table(
        ("NAME", "STATE", "VIP", "RUNNING", "PENDING", "LAST SEEN", "VERSION", "UUID"),
        (
            (
                node["name"] + " (this)" * node["is_this_node"],
                node["state"],
                "yes" * node["holds_vip"],
                str(node["running"]),
                str(node["pending"]),
                local_time(node["last_seen_at"]),
                node["version"],
                node["uuid"],
            )
            for node in records
        ),
    )
    for node in records:
        for fault in node["faults"]:
            print(harmless(f"{node['name']}: {fault}"))


def show_forgotten(node: nodes.NodeName) -> None:
    print(harmless(f"forgot the node {node['name']} ({node['uuid']})"))


def show_reload(status: DaemonStatus) -> None:
    print(f"reloaded {status['procedures']} procedures")
    if status["broken"]:
        complain(f"broken: {', '.join(status['broken'])}; see 'checker procedure list --failed'", "warning")


def show_procedures(rows: list[ProcedureRecord]) -> None:
    print_table(
        ("NAME", "STATUS", "LAST RUN", "NEXT RUN", "DESCRIPTION"),
        (
            (row["name"], _state(row), local_time(row["last_run_at"]), _next_run(row), row["description"] or "")
            for row in rows
        ),
    )
    for row in rows:
        if row["error"]:
            print(f"\n{harmless(_breakage(row))}")


def _state(row: ProcedureRecord) -> str:
    """Returns the worst state that the last run does not already show, or else how that went."""
    if row["error"]:
        return "BROKEN"
    shown = {"paused", "failing"} if row["last_status"] in FAILED and not row["running"] else {"paused"}
    worst = next((each["state"].upper() for each in row["health"] if each["state"] not in shown), None)
    return worst or (Status.RUNNING if row["running"] else row["last_status"] or "")


def _next_run(row: ProcedureRecord) -> str:
    if row["for_another_node"] and not row["paused"]:
        return health_views.FOR_ANOTHER_NODE
    return "PAUSED" if row["paused"] else local_time(row["next_run_at"])


def _breakage(row: ProcedureRecord) -> str:
    fate = "its last good version stays in force" if row["in_force"] else "it cannot run"
    return f"{row['name']} is broken, and {fate}:\n{row['error']}"


def show_procedure(row: ProcedureDetails) -> None:
    print_fields(
        {
            "procedure": row["name"],
            "description": row["description"],
            "file": row["path"],
            "error": row["error"] and _breakage(row),
            "tags": ", ".join(row["tags"]),
            "steps": ", ".join(row["steps"]),
            "finally": ", ".join(row["finally"]),
            "vars": "\n".join(_variable(name, each) for name, each in row["vars"].items()),
            "timeout": row["timeout"] and show_duration(row["timeout"]),
            "schedules": "\n".join(map(_schedule, row["schedules"])),
            "paused": row["paused"] and _pause(row) + (f" (by {row['paused_by']})" if row["paused_by"] else ""),
            "state": "\n".join(
                f"{each['state']}: {health_views.placed_reason(each)}"
                for each in row["health"][:_MOST_STATES]
                if each["state"] not in ("broken", "paused")
            ),
            "running": str(row["running"] or ""),
            "last run": row["last_status"] and f"{row['last_status']} at {local_time(row['last_run_at'])}",
        }
    )


def _pause(row: ProcedureRecord) -> str:
    until = f"until {local_time(row['paused_until'])}" if row["paused_until"] else "until resumed"
    return ": ".join(filter(None, (until, row["pause_reason"])))


def show_pause(row: ProcedureRecord) -> None:
    resumed = f"not paused; next run at {local_time(row['next_run_at'])}" if row["next_run_at"] else "not paused"
    print(harmless(f"{row['name']} is {f'paused {_pause(row)}' if row['paused'] else resumed}"))


def show_schedule(schedule: ScheduleRecord) -> None:
    print(harmless(f"{schedule['procedure']}: {_schedule(schedule)}"))


def show_unschedule(schedule: ScheduleRecord) -> None:
    print(harmless(f"removed the schedule {schedule['id']} of {schedule['procedure']}"))


def show_ticks(ticks: list[TickRecord]) -> None:
    rows = (
        (local_time(tick["at"]), tick["cron"] or "once", compact(tick["vars"]) if tick["vars"] else "")
        for tick in ticks
    )
    print_table(("TIME", "SCHEDULE", "VARS"), rows)


def _variable(name: str, variable: VariableRecord) -> str:
    required = " (required)" if variable["visibility"] == "public" and not variable["source"] else ""
    parts = (
        f"{name}: {variable['visibility']} {variable['type']}",
        f" from {variable['source']}" if variable["source"] else "",
        f" = {compact(variable['default'])}" if "default" in variable else required,
        f", one of {compact(variable['choices'])}" if variable["choices"] else "",
        f"  # {variable['description']}" if variable["description"] else "",
    )
    return "".join(parts)


def _schedule(schedule: ScheduleRecord) -> str:
    parts = (
        schedule["cron"] or f"once at {local_time(schedule['at'])}",
        schedule["timezone"],
        schedule["vars"] and f"with {compact(schedule['vars'])}",
        schedule["cron"] and schedule["next_run_at"] and f"next at {local_time(schedule['next_run_at'])}",
        schedule["timer"],
        schedule["stored"] and f"stored as {schedule['id']}",
    )
    return ", ".join(str(part) for part in parts if part)


def show_tasks(records: list[TaskRecord]) -> None:
    has_nodes = any(record.get("on_other_node") for record in records)
    print_table(
        ("ID", "PROCEDURE", *["NODE"] * has_nodes, "STATUS", "CREATED", "TOOK", "STEP", "DETAIL"),
        (
            (
                record["task_uuid"][:8],
                record["task_name"],
                *[record["worker_node"] or ""] * has_nodes,
                record["task_status"],
                local_time(record["created_at"]),
                _took(record),
                record["step"] or "",
                record["run_error"] or (f"waiting for {record['waiting_for']}" if record["waiting_for"] else ""),
            )
            for record in records
        ),
    )


def show_task(record: TaskRecord) -> None:
    print_fields(
        {
            "task": record["task_uuid"],
            "procedure": record["task_name"],
            "instance": record["instance"],
            "status": record["task_status"],
            "step": record["step"],
            "waiting for": record["waiting_for"],
            "error": record["run_error"],
            "trigger": record["trigger"],
            "user": record["user"],
            "asked by": record["requested_by"],
            "approved": "\n".join(map(_approval, record["approvals"])),
            "parent": record["parent_uuid"],
            "retry of": record["retry_of"],
            "node": record["worker_node"],
            "created": local_time(record["created_at"]),
            "started": local_time(record["started_at"]),
            "finished": local_time(record["finished_at"]),
            "took": _took(record),
            "vars": "\n".join(f"{name} = {compact(value)}" for name, value in record["vars"].items()),
            "log": record["task_message"],
            "log folder": record["log_dir"],
        }
    )


def _approval(approval: Approval) -> str:
    return f"step {approval['step']}, by {approval['by']} at {local_time(approval['at'])}"


def show_approval(record: TaskRecord) -> None:
    print(harmless(f"task {record['task_uuid']}: approved {_approval(record['approvals'][-1])}"))


def show_outcome(record: TaskRecord) -> None:
    """Prints how a run ended in one line, and then its error."""
    took = f" in {_took(record)}" if _took(record) else ""
    where = f" at step {record['step']}" if record["run_error"] and record["step"] else ""
    name, status = harmless(record["task_name"]), status_text(record["task_status"])
    print(f"{name}: {status}{harmless(where)}{took} (task {record['task_uuid']})", flush=True)
    if record["run_error"]:
        complain(record["run_error"], name)


def show_outcomes(records: list[TaskRecord]) -> None:
    for record in records:
        show_outcome(record)


def _took(record: TaskRecord) -> str:
    return "" if record["duration_seconds"] is None else show_duration(record["duration_seconds"])


def show_cancel(record: TaskRecord) -> None:
    state = status_text(record["task_status"]) if record["finished_at"] else "being cancelled"
    print(f"task {record['task_uuid']}: {state}")


VIEWS: dict[type[Operation[Any]], Callable[[Any], None]] = {
    nodes.ShowStatus: show_status,
    nodes.Reload: show_reload,
    health.ListHealth: health_views.show_jobs,
    health.ShowHealth: health_views.show_job,
    health.Acknowledge: health_views.show_acknowledged,
    procedures.ListProcedures: show_procedures,
    procedures.ShowProcedure: show_procedure,
    procedures.AddSchedule: show_schedule,
    procedures.RemoveSchedule: show_unschedule,
    procedures.ListTicks: show_ticks,
    procedures.PauseProcedure: show_pause,
    procedures.ResumeProcedure: show_pause,
    tasks.ListTasks: show_tasks,
    tasks.ShowTask: show_task,
    tasks.WaitForTasks: show_outcomes,
    tasks.CancelTask: show_cancel,
    tasks.ApproveTask: show_approval,
    tasks.GiveUpTask: show_cancel,
    nodes.ListNodes: show_nodes,
    nodes.ForgetNode: show_forgotten,
}
