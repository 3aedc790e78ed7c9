"""Writes a job as the text of a procedure, for a person to read and edit."""

import re
import shlex
from collections.abc import Iterable, Iterator

import yaml

from checkerd.language.config import Config
from checkerd.tools.crontab.jobs import CronJob, is_folder
from checkerd.tools.crontab.owner import account_of

FINGERPRINT_KEY = "x-cron-job"
_PLAIN = re.compile(r"(?!(?i:null|true|false)\Z)[\w/]([\w/.,@=+()' -]|:(?=\S))*(?<! )")
_AS_IN_CRON = """\
  # As in cron, whatever the defaults in checkerd.yaml say.
  lock: false
  timeout: none
  start-delay: 0
  catchup: false
  run-on-vip: false"""


def procedure_text(job: CronJob) -> str:
    return "\n".join(_lines(job)) + "\n"


def default_warnings(defaults: Config, jobs: Iterable[CronJob]) -> Iterator[str]:
    """Warns of the defaults that a procedure has no way to switch off, and of the one that it may want back."""
    if defaults.env:
        yield f"defaults.env also gives the jobs {', '.join(defaults.env)}, unless their crontab sets them"
    if defaults.timezone:
        yield f"defaults.timezone puts jobs with no CRON_TZ on {defaults.timezone} time; cron used the host's"
    if defaults.run_on_node:
        yield f"defaults.run-on-node lets the jobs run only on {defaults.run_on_node}"
    if defaults.workdir and not all("HOME" in _environment(job) for job in jobs):
        yield "defaults.workdir is the folder of jobs whose user is unknown here; set 'workdir' in their procedures"
    if defaults.notify:
        yield "the jobs send cron's mail in place of defaults.notify; add those notifiers to 'notify' to get both"


def _lines(job: CronJob) -> Iterator[str]:
    variables, env = job.entry.variables, _environment(job)
    origin = str(job.source.path or "a crontab")
    yield f"# Imported from {_quoted(origin)[1:-1]}, line {job.entry.line}."
    yield f"{FINGERPRINT_KEY}: {job.fingerprint}  # tells a later import that this job is here"
    # A variable's value is never a template and stays one argument, so the command needs no escaping.
    yield "vars:"
    yield f"  command: {_block(job.command, '    ')}"
    yield "steps:"
    yield "  run:"
    yield "    action:"
    yield f"      apicall: {_scalar(_untemplated(shlex.quote(env['SHELL'])) + ' -c {{ command }}')}"
    if job.stdin:
        yield f"      stdin: {_block(_untemplated(job.stdin), '        ')}"
    yield "config:"
    yield f"  description: {_scalar(job.entry.comment or f'Imported from {origin}')}"
    yield f"  schedule: {_quoted(job.schedule)}" if job.schedule else f"  schedule: []  # was {job.entry.schedule}"
    if zone := variables.get("CRON_TZ"):
        yield f"  timezone: {_scalar(zone)}"
    yield f"  user: {_scalar(_untemplated(job.user))}"
    if "HOME" in env:
        # Cron runs a job even if its HOME does not exist, as that of nobody does not.
        yield f"  workdir: {_scalar(_untemplated(env['HOME'])) if is_folder(env['HOME']) else '/'}"
    yield "  env:"
    for name, value in env.items():
        yield f"    {_scalar(name)}: {_scalar(_untemplated(value))}"
    yield from _mail_lines(variables.get("MAILTO", job.user), variables.get("MAILFROM"))
    yield _AS_IN_CRON


def _environment(job: CronJob) -> dict[str, str]:
    account = account_of(job.user)
    usual = {"SHELL": "/bin/sh", "PATH": "/usr/bin:/bin", "LOGNAME": job.user, "USER": job.user}
    return usual | ({"HOME": account.pw_dir} if account else {}) | job.entry.variables | {"LOGNAME": job.user}


def _mail_lines(recipients: str, sender: str | None) -> Iterator[str]:
    if not recipients:
        yield "  notify: []  # MAILTO was empty"
        return
    yield "  notify:"
    if sender:
        yield "    - mail:"
        yield f"        to: {_scalar(recipients)}"
        yield f"        from: {_scalar(sender)}"
    else:
        yield f"    - mail: {_scalar(recipients)}"
    yield "      on: [output]"


def _untemplated(text: str) -> str:
    return text.replace("{{", "{{ '{{' }}")


def _block(text: str, indent: str) -> str:
    """Returns the text as a literal block where YAML allows that, and otherwise in quotes."""
    lines = text.removesuffix("\n").split("\n")
    if not (lines[0][:1].strip() and lines[-1].strip() and "".join(lines).replace("\t", "").isprintable()):
        return _quoted(text)
    return "\n".join(["|" if text.endswith("\n") else "|-", *(line and indent + line for line in lines)])


def _scalar(text: str) -> str:
    return text if _PLAIN.fullmatch(text) else _quoted(text)


def _quoted(text: str) -> str:
    # A file's name need not be UTF-8.
    valid = text.encode(errors="replace").decode()
    return yaml.dump(valid, Dumper=yaml.CSafeDumper, default_style='"', allow_unicode=True, width=-1).rstrip("\n")
