"""Defines the `checker` command line. A command only parses: it returns the Request, for the caller to carry out."""

from typing import Any, get_args

import click

from checkerd import __version__
from checkerd.api import health, nodes, procedures, tasks
from checkerd.api.local_commands import LOCAL_COMMANDS
from checkerd.api.options import (
    DURATION,
    PAST_TIME,
    TIMEZONE,
    Group,
    LocalCall,
    Request,
    config_option,
    future_time,
    name_argument,
    now_option,
    offer,
    procedure_option,
    variable_options,
)
from checkerd.base.errors import Refused
from checkerd.base.status import Status, Trigger

_STATUSES = list(map(str, Status))
_STATES = [*get_args(health.StateName), "ok"]
_job_name = click.argument("name", shell_complete=offer("procedure"))
_whose = click.option("--user", help="Whose wrapped job is meant, if a procedure or another user's has the same name.")
_wait = click.option("--wait", is_flag=True, help="Wait for the run to end, and exit as it did.")
_follow = click.option("--follow", "-f", is_flag=True, help="Like --wait, and show its steps and output.")
_node = click.option("--node", metavar="NAME", help="The node to run it on, by name or uuid.")
_task_id = click.argument("task", metavar="ID", shell_complete=offer("task"))


@click.group(
    cls=Group,
    commands=LOCAL_COMMANDS,
    params=[config_option()],
    example="checker run backup.yaml --var database=shop\nchecker task list --status error",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="checker")
def checker(config: str | None) -> None:
    """Run procedures, and ask the checkerd daemon about them.

    Exit status: 0 success, 1 error or cancelled, 2 refused, 124 timeout, 75 skipped, 69 no daemon.
    """


@checker.command(example="checker status --json")
def status() -> Request:
    """Show how the daemon is doing."""
    return Request(nodes.ShowStatus())


@checker.command(example="checker reload")
def reload() -> Request:
    """Have the daemon read checkerd.yaml and every procedure again."""
    return Request(nodes.Reload())


@checker.group(example="checker job list --check")
def job() -> None:
    """See whether procedures and wrapped jobs are getting their work done."""


@job.command("list", example="checker job list --state failing --state overdue")
@click.option(
    "--state",
    "states",
    type=click.Choice(_STATES, case_sensitive=False),
    multiple=True,
    metavar="STATE",
    help=f"Only those in one of: {', '.join(_STATES)}.",
)
@click.option("--tag", "tags", multiple=True, help="Only those with this tag.")
@click.option("--check", is_flag=True, help="Exit 1 if any that is listed needs attention.")
def list_jobs(states: tuple[health.StateName, ...], tags: tuple[str, ...], check: bool) -> Request:
    """List jobs, the worst first, with the reason for each state."""
    return Request(health.ListHealth(states=states, tags=tags), check=check)


@job.command("show", example="checker job show backup")
@_job_name
@_whose
def show_job(name: str, user: str | None) -> Request:
    """Show a job's states and open failures, and what to run next."""
    return Request(health.ShowHealth(name=name, user=user))


@job.command(example='checker job acknowledge backup --note "loaded by hand"')
@_job_name
@_whose
@click.option("--note", metavar="TEXT", help="Shown by 'checker job show'.")
def acknowledge(name: str, user: str | None, note: str | None) -> Request:
    """Close a job's open failures, and end 'overdue' until its next tick."""
    return Request(health.Acknowledge(name=name, user=user, note=note))


@checker.group(example="checker procedure execute backup --wait")
def procedure() -> None:
    """List, start and schedule the daemon's procedures."""


@procedure.command("list", example="checker procedure list --failed")
@click.option("--failed", is_flag=True, help="Only those that are broken or failing.")
@click.option("--tag", "tags", multiple=True, help="Only those with this tag.")
def list_procedures(failed: bool, tags: tuple[str, ...]) -> Request:
    """List procedures, with their last and next runs."""
    return Request(procedures.ListProcedures(failed=failed, tags=tags))


@procedure.command("show", example="checker procedure show backup")
@name_argument
def show_procedure(name: str) -> Request:
    """Show a procedure's variables, steps and schedules."""
    return Request(procedures.ShowProcedure(name=name))


@procedure.command(example="checker procedure execute backup --var database=shop --follow")
@name_argument
@variable_options
@now_option
@_wait
@_follow
@_node
@click.option("--as-unit", is_flag=True, hidden=True)
def execute(
    name: str, values: dict[str, Any], now: bool, wait: bool, follow: bool, node: str | None, as_unit: bool
) -> Request:
    """Start a procedure, and print its task id once that is stored."""
    trigger = Trigger.SYSTEMD if as_unit else Trigger.MANUAL
    operation = tasks.ExecuteProcedure(name=name, values=values, now=now, node=node, trigger=trigger)
    return Request(operation, wait=wait or follow or as_unit, follow=follow)


@procedure.command(example='checker procedure schedule backup --cron "30 2 * * *" --var database=shop')
@name_argument
@click.option("--cron", metavar="EXPR", help="Cron or OnCalendar text.")
@click.option("--at", metavar="TIME", help="Run once: '2027-03-01 14:30', 14:30, or a duration from now.")
@click.option("--timezone", type=TIMEZONE, help="[default: the procedure's for --cron, yours for --at]")
@variable_options
def schedule(name: str, cron: str | None, at: str | None, timezone: str | None, values: dict[str, Any]) -> Request:
    """Store a schedule for a procedure, beside those in its file."""
    if (cron is None) == (at is None):
        raise click.UsageError("give either --cron EXPR or --at TIME")
    moment = None if at is None else future_time(timezone).convert(at, None, None)
    return Request(procedures.AddSchedule(name=name, cron=cron, at=moment, timezone=timezone, values=values))


@procedure.command(example="checker procedure unschedule 5c0a91d2e7f3")
@click.argument("schedule", metavar="ID")
def unschedule(schedule: str) -> Request:
    """Remove a stored schedule. 'checker procedure show' has the ids."""
    return Request(procedures.RemoveSchedule(schedule=schedule))


@procedure.command("next", example="checker procedure next backup --count 10")
@name_argument
@click.option("--count", "-n", type=click.IntRange(1, 1000), default=5, show_default=True, metavar="N")
def next_ticks(name: str, count: int) -> Request:
    """List the coming ticks of a procedure's schedules."""
    return Request(procedures.ListTicks(name=name, count=count))


@procedure.command(example='checker procedure pause backup --until 2h --reason "disk swap"')
@name_argument
@click.option("--until", type=future_time(None), help="Resume by itself at a time, or after a duration.")
@click.option("--reason", help="Shown by 'checker procedure show'.")
def pause(name: str, until: float | None, reason: str | None) -> Request:
    """Stop a procedure's schedules. Runs under way go on, and it can still be started by hand."""
    return Request(procedures.PauseProcedure(name=name, until=until, reason=reason))


@procedure.command(example="checker procedure resume backup")
@name_argument
def resume(name: str) -> Request:
    """End a pause. Its ticks are not caught up on."""
    return Request(procedures.ResumeProcedure(name=name))


@checker.group(example="checker task logs backup --follow")
def task() -> None:
    """Look at runs, wait for them, cancel them and retry them.

    An ID is a task's id, the start of one, or a procedure's name for its latest run.
    """


@task.command("list", example="checker task list --procedure backup --status error --since 2d")
@procedure_option("--name", "name", help="Only this procedure's.")
@click.option(
    "--status",
    "statuses",
    type=click.Choice(_STATUSES, case_sensitive=False),
    multiple=True,
    metavar="STATUS",
    help=f"Only those in one of: {', '.join(_STATUSES).lower()}.",
)
@click.option("--since", type=PAST_TIME, help="Only those made since a time, or within a duration.")
@click.option("--limit", type=click.IntRange(1, 1_000_000), default=50, show_default=True, metavar="N")
def list_tasks(name: str | None, statuses: tuple[str, ...], since: float | None, limit: int) -> Request:
    """List tasks, newest first."""
    return Request(tasks.ListTasks(name=name, statuses=statuses, since=since, limit=limit))


@task.command("show", example="checker task show backup")
@_task_id
def show_task(task: str) -> Request:
    """Show a task, and what it is waiting for."""
    return Request(tasks.ShowTask(task=task))


@task.command("wait", example="checker task wait 3f2a 9c1d")
@click.argument("ids", nargs=-1, required=True, metavar="ID...", shell_complete=offer("task"))
def wait_for_tasks(ids: tuple[str, ...]) -> Request:
    """Wait for tasks to end, and exit as the first that did not succeed."""
    return Request(tasks.WaitForTasks(tasks=list(ids)))


@task.command(example="checker task logs backup --stderr")
@_task_id
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the run ends.")
@click.option("--stdout", is_flag=True, help="Only the bytes of stdout.")
@click.option("--stderr", is_flag=True, help="Only the bytes of stderr.")
def logs(task: str, follow: bool, stdout: bool, stderr: bool) -> Request:
    """Print a run's steps and output. With --json, its events."""
    if stdout and stderr:
        raise click.UsageError("give --stdout or --stderr; with neither, both are shown")
    stream = "stdout" if stdout else "stderr" if stderr else None
    return Request(LocalCall("remote.print_logs", {"task": task, "stream": stream}, gives_data=False), follow=follow)


@task.command(example="checker task cancel backup")
@_task_id
@click.option("--force", is_flag=True, help="End its 'finally' steps too, or leave them out.")
def cancel(task: str, force: bool) -> Request:
    """Cancel a task, ending all of its processes. Its 'finally' steps still run."""
    return Request(tasks.CancelTask(task=task, force=force))


@task.command(example="checker task approve upgrade")
@_task_id
@click.option("--step", help="Only if this is the step that is waiting.")
def approve(task: str, step: str | None) -> Request:
    """Let a task go on past the step that is waiting for approval."""
    return Request(tasks.ApproveTask(task=task, step=step))


@task.command(example="checker task retry backup --from-step upload")
@_task_id
@click.option("--from-step", metavar="STEP", help="Go on from this step instead.")
@_node
@_wait
@_follow
def retry(task: str, from_step: str | None, node: str | None, wait: bool, follow: bool) -> Request:
    """Start a task that goes on where this one failed, with its variables and without its finished calls."""
    return Request(tasks.RetryTask(task=task, from_step=from_step, node=node), wait=wait or follow, follow=follow)


@task.command("give-up", example="checker task give-up 3f2a")
@_task_id
def give_up(task: str) -> Request:
    """End a task whose node is silent, and free its lock. Make sure first that its command is not still running."""
    return Request(tasks.GiveUpTask(task=task))


@checker.group(example="checker node list")
def node() -> None:
    """Look at the cluster's nodes."""


@node.command("list", example="checker node list")
def list_nodes() -> Request:
    """List the nodes, with their state and their tasks."""
    return Request(nodes.ListNodes())


@node.command(example="checker node forget db-3")
@click.argument("name")
def forget(name: str) -> Request:
    """Remove a node that is gone for good. Its tasks stay in the history."""
    return Request(nodes.ForgetNode(node=name))


@checker.group(example="checker scheduler request reschedule --task backup --delay 10m")
def scheduler() -> None:
    """Ask for a task to be run again."""


@scheduler.group(example="checker scheduler request reschedule --task backup --delay 10m")
def request() -> None:
    """Make a request of the scheduler."""


@request.command(example="checker scheduler request reschedule --task backup --delay 10m")
@click.option("--task", required=True, metavar="ID", help="The task to repeat.", shell_complete=offer("task"))
@click.option("--delay", type=DURATION, help="Wait this long, in place of the start delay.")
@_node
@_wait
def reschedule(task: str, delay: float | None, node: str | None, wait: bool) -> Request:
    """Start the same procedure with the same values again, and print the new task id."""
    return Request(tasks.RescheduleTask(task=task, delay=delay, node=node), wait=wait)


class InvalidValue(Refused):
    """Says that a command line has the right form, but an argument or option has a bad value."""


def parse_quietly(words: list[str]) -> Request:
    """Parses for a procedure's built-in `checker`, or raises Refused. It prints nothing, and reads no file."""
    try:
        if not words or "--version" in words[:3]:
            raise click.UsageError("a command is missing")
        with checker.make_context("checker", list(words), obj="built-in", help_option_names=[]) as context:
            parsed: Request = checker.invoke(context)
    except click.ClickException as error:
        raise (InvalidValue if type(error) is click.BadParameter else Refused)(error.format_message()) from None
    return parsed
