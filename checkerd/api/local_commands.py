"""Defines the commands of `checker` that need no daemon."""

from functools import partial
from typing import Any

import click

from checkerd.api.options import (
    DURATION,
    CliCommand,
    Group,
    LocalCall,
    Request,
    config_option,
    given_config,
    now_option,
    offer,
    procedure_option,
    variable_options,
)

_paths = click.argument("paths", nargs=-1, required=True, metavar="PATH...", shell_complete=offer("file"))
_folder_option = partial(click.option, metavar="DIR", shell_complete=offer("dir"))
_prefix = _folder_option(
    "--prefix",
    default="/usr/local",
    show_default=True,
    help="Holds the links to the programs, the examples and the completions.",
)


@click.command(cls=CliCommand, example="checker run backup.yaml --var database=shop")
@click.argument("file", shell_complete=offer("file"))
@variable_options
@now_option
@click.option("--dry-run", is_flag=True, help="Show what it would run, and run nothing.")
@click.option("--record", is_flag=True, help="Write the run as a test, in NAME.test.yaml beside FILE.")
def run(file: str, values: dict[str, Any], now: bool, dry_run: bool, record: bool) -> Request:
    """Run one procedure in the foreground, with no daemon."""
    if dry_run and record:
        raise click.UsageError("a dry run has nothing to record; give --dry-run or --record")
    if dry_run:
        return Request(LocalCall("dry_run.show_plan", {"path": file, "values": values}))
    arguments = {"path": file, "values": values, "now": now, "record": record}
    return Request(LocalCall("run.run_file", arguments, gives_data=False))


@click.command(cls=CliCommand, example="checker lint /etc/checkerd/procedures /etc/checkerd/checkerd.yaml")
@_paths
@click.option("--strict", is_flag=True, help="Exit 1 if there are warnings.")
def lint(paths: tuple[str, ...], strict: bool) -> Request:
    """Check procedures, their tests, folders of them, or checkerd.yaml."""
    return Request(LocalCall("lint.lint", {"paths": paths, "strict": strict}, gives_data=False))


@click.command(cls=CliCommand, example="checker test /etc/checkerd/procedures --junit results.xml")
@_paths
@click.option("--match", "-k", metavar="TEXT", help="Only the tests with this in their name.")
@click.option("--junit", metavar="FILE", help="Also write the results as JUnit XML.", shell_complete=offer("file"))
@click.option("--strict", is_flag=True, help="Exit 1 if a step, handler, answer or procedure goes untested.")
def test(paths: tuple[str, ...], match: str | None, junit: str | None, strict: bool) -> Request:
    """Run procedures' tests, with canned answers and virtual time."""
    return Request(LocalCall("test.run_tests", {"paths": paths, "match": match, "junit": junit, "strict": strict}))


@click.command(cls=CliCommand, example="checker schema > procedure.schema.json")
@click.argument("kind", type=click.Choice(("procedure", "config", "test")), default="procedure")
def schema(kind: str) -> Request:
    """Print the JSON Schema of a procedure, checkerd.yaml or a test file, for editors."""
    return Request(LocalCall("schema.print_schema", {"kind": kind}))


@click.command(cls=CliCommand, example="checker completion bash > /etc/bash_completion.d/checker")
@click.argument("shell", type=click.Choice(("bash", "zsh", "fish")))
@click.option("--line", hidden=True)
def completion(shell: str, line: str | None) -> Request:
    """Print a shell's completion script."""
    return Request(LocalCall("completion.print_script", {"name": shell, "line": line}))


@click.command(cls=CliCommand, example="sudo checker doctor")
def doctor() -> Request:
    """Check this host's set-up, and say how to mend each fault."""
    return Request(LocalCall("doctor.examine", {}))


@click.command(cls=CliCommand, example="sudo /opt/checkerd/bin/checker install")
@_prefix
def install(prefix: str) -> Request:
    """Put the units, config and examples in place, and restart a running daemon."""
    return Request(LocalCall("install.set_up_host", {"prefix": prefix}))


@click.command(cls=CliCommand, example="sudo checker uninstall")
@_prefix
def uninstall(prefix: str) -> Request:
    """Stop the services and undo `install`. The config, state and logs stay."""
    return Request(LocalCall("install.clear_host", {"prefix": prefix}))


@click.group("import", cls=Group, example="checker import crontab /etc/cron.d/* --out procedures")
def import_jobs() -> None:
    """Turn other tools' jobs into procedures."""


@import_jobs.command(example="crontab -l | checker import crontab - --out procedures")
@click.argument("files", nargs=-1, required=True, metavar="FILE...", shell_complete=offer("file"))
@_folder_option("--out", default=".", help="Where to write the procedures [default: here].")
@click.option("--system", is_flag=True, help="The files have a user column, as /etc/crontab does.")
@click.option("--user", metavar="NAME", help="The files are this user's own crontab, with no user column.")
def crontab(files: tuple[str, ...], out: str, system: bool, user: str | None) -> Request:
    """Write a procedure for each job of a crontab."""
    if system and user:
        raise click.UsageError("give --system or --user; a system crontab names the user of each job")
    return Request(LocalCall("crontab.import_crontabs", {"files": files, "out": out, "system": system, "user": user}))


@click.group(cls=Group, example="checker notify test ops")
def notify() -> None:
    """Try the notifiers of checkerd.yaml."""


@notify.command("test", example="checker notify test ops")
@click.argument("notifier", shell_complete=offer("notifier"))
@procedure_option(default="test", show_default=True, help="The name to report under.")
def test_notifier(notifier: str, procedure: str) -> Request:
    """Send a notifier the success of a run that never was, and say whether it arrived."""
    return Request(LocalCall("notify.send_test", {"name": notifier, "procedure": procedure}))


@click.group(cls=Group, invoke_without_command=True, params=[config_option()], example="checker web\nchecker web login")
@click.option("--listen", metavar="ADDRESS", help="In place of web.listen, such as 127.0.0.1:8470.")
@click.option("--no-link", is_flag=True, help="Print no login link, as under systemd.")
@click.pass_context
def web(ctx: click.Context, config: str | None, listen: str | None, no_link: bool) -> Request:
    """Serve the dashboard and its API, and print a login link."""
    return Request(LocalCall("web.serve", {"address": listen, "with_link": not no_link}), config=given_config(ctx))


@web.command(example="checker web login")
def login() -> Request:
    """Print a link that logs one browser in."""
    return Request(LocalCall("web.print_link", {}))


@web.command(example="checker web logout alice")
@click.argument("user", required=False)
def logout(user: str | None) -> Request:
    """End a user's sessions in every browser, or your own."""
    return Request(LocalCall("web.log_out", {"user": user}))


@web.group(example="checker web token create deploy --procedure release")
def token() -> None:
    """Manage the API's bearer tokens."""


@token.command("create", example="checker web token create deploy --procedure release")
@click.argument("name")
@procedure_option("procedures", multiple=True, help="Only for this one.")
@click.option("--read-only", is_flag=True, help="No actions, even where web.actions allows them.")
@click.option("--expires", type=DURATION, help="After this long [default: never].")
def create_token(name: str, procedures: tuple[str, ...], read_only: bool, expires: float | None) -> Request:
    """Print a new token. It is not kept, and cannot be shown again."""
    arguments = {"name": name, "procedures": procedures, "read_only": read_only, "lifetime": expires}
    return Request(LocalCall("web.create_token", arguments))


@token.command("list", example="checker web token list")
def list_tokens() -> Request:
    """List the tokens by name."""
    return Request(LocalCall("web.list_tokens", {}))


@token.command("revoke", example="checker web token revoke deploy")
@click.argument("name")
def revoke_token(name: str) -> Request:
    """Make a token stop working, at once."""
    return Request(LocalCall("web.revoke_token", {"name": name}))


LOCAL_COMMANDS = (run, lint, test, schema, completion, doctor, install, uninstall, import_jobs, notify, web)
