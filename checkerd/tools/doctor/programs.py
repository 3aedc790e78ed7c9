"""Checks that the programs, users and workdirs that are named exist, where the daemon would look for them."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from shlex import quote
from typing import NamedTuple

from checkerd.commands.apicall import built_in_words, program_words
from checkerd.commands.shell import SHELL
from checkerd.config.settings import Settings
from checkerd.language.expressions.scope import Scope
from checkerd.language.expressions.template import Renderable
from checkerd.language.model import Command, Procedure
from checkerd.language.values import to_text
from checkerd.language.words import CommandLine
from checkerd.tools.doctor.accounts import Account, is_hidden
from checkerd.tools.doctor.findings import AS_ROOT, Finding
from checkerd.tools.doctor.host import Host
from checkerd.tools.doctor.procedures import unread_procedures

# Stands for text with a template in it. No real name holds a NUL.
_TEMPLATED = "\0"


def check_programs(host: Host) -> Iterator[Finding]:
    yield from unread_procedures(host)
    if not (settings := host.settings):
        return
    plugins = {f"plugin '{name}'": words for name, words in settings.plugins.items()}
    for name, words in (plugins | {"default-plugin": settings.default_plugin}).items():
        for finding in _check(host, _Invocation(words[0])) if words else ():
            yield finding._replace(message=f"{name}: {finding.message}")
    invoked_by: dict[_Invocation, list[str]] = {}
    for procedure in host.procedures_for_this_node:
        for call in _invocations(procedure, settings):
            invoked_by.setdefault(call, []).append(procedure.name)
    for call, names in invoked_by.items():
        yield from (finding._replace(procedures=tuple(names)) for finding in _check(host, call))
    if invoked_by and not host.account.is_testable:
        yield Finding("unchecked", "whether their users may run them", AS_ROOT)
    yield Finding("ok", "the programs, users and workdirs that are named exist")


class _Invocation(NamedTuple):
    """Holds what a command needs of the host, as far as that can be read without running it."""

    program: str
    user: str | None = None
    workdir: str | None = None
    search_path: str | None = None  # if the command sets PATH itself


def _invocations(procedure: Procedure, settings: Settings) -> Iterator[_Invocation]:
    config = procedure.config
    for command in procedure.commands:
        user, workdir = command.user or config.user, command.workdir or config.workdir
        if command.ssh:
            # The program, the workdir and `env` are the other host's.
            yield _Invocation("ssh", _plain(user))
            continue
        for program in _programs(command, settings):
            yield _Invocation(program, _plain(user), _plain(workdir), _plain((config.env | command.env).get("PATH")))


def _programs(command: Command, settings: Settings) -> Iterator[str]:
    if command.shell:
        yield SHELL
    for words in command.apicall.items if command.apicall else ():
        assert isinstance(words, CommandLine)
        if (first := words.program) is None:
            yield _TEMPLATED
        elif built_in_words([first], settings) is None:
            yield program_words([first], settings)[0]


def _plain(template: Renderable | None) -> str | None:
    if template is None:
        return None
    return _TEMPLATED if template.expressions else to_text(template.render(Scope({}, dict)))


def _check(host: Host, call: _Invocation) -> Iterator[Finding]:
    if _TEMPLATED in call:
        yield Finding("unchecked", "a program, user, workdir or PATH that comes from a template")
    account = host.account
    if call.user and call.user != _TEMPLATED:
        if not (named := Account.named(call.user)):
            yield Finding("fault", f"there is no user '{call.user}'", f"useradd --system {quote(call.user)}")
        elif account.uid not in (0, named.uid):
            problem = f"only root can run a command as '{call.user}'"
            yield Finding("fault", problem, "run checkerd as root, or remove 'user'")
        else:
            account = named
    # A relative path starts from the daemon's own folder, which under systemd is the root.
    start = f"/proc/{host.pid}/cwd" if host.pid else "/" if host.unit else "."
    with suppress(OSError):
        start = os.readlink(start)
    if call.workdir and call.workdir != _TEMPLATED:
        start = os.path.join(start, call.workdir)
        yield from _check_workdir(start, account)
    elif account.uid != host.account.uid:
        start = os.path.expanduser(f"~{account.name}")
    is_in_unknown_folder = call.workdir == _TEMPLATED and "/" in call.program[1:] and not os.path.isabs(call.program)
    if call.program != _TEMPLATED and not is_in_unknown_folder:
        yield from _check_program(host, call, start, account)


def _check_workdir(path: str, account: Account) -> Iterator[Finding]:
    if is_hidden(path) and not account.is_testable:
        yield Finding("unchecked", f"the workdir {path} is closed to you", AS_ROOT)
    elif not is_hidden(path) and not os.path.isdir(path):
        yield Finding("fault", f"the workdir {path} is missing", f"install -d -o {account.name} {quote(path)}")
    elif account.is_testable and not account.may(os.X_OK, path):
        fix = f"give {account.name} the x permission on it, and on the folders above it"
        yield Finding("fault", f"{account.name} cannot enter the workdir {path}", fix)


def _check_program(host: Host, call: _Invocation, start: str, account: Account) -> Iterator[Finding]:
    program, folders, where = call.program, [""], "does not exist"
    if "/" not in program:
        if call.search_path == _TEMPLATED:
            return
        if call.search_path is None and host.environment is None:
            yield Finding("unchecked", "programs on the daemon's PATH, which is closed to you", AS_ROOT)
            return
        search_path = call.search_path or (host.environment or {}).get("PATH", os.defpath)
        folders = search_path.split(":")
        where = "is not on the PATH in its 'env'" if call.search_path else f"is not on the daemon's PATH, {search_path}"
    paths = [os.path.join(start, folder, program) for folder in folders]
    found = list(filter(os.path.isfile, paths))
    if not found and any(map(is_hidden, paths)) and not account.is_testable:
        yield Finding("unchecked", f"'{program}' may be in a folder that is closed to you", AS_ROOT)
    elif not found:
        yield Finding("fault", f"'{program}' {where}", "install it, or give its right path in full")
    elif runnable := [path for path in found if not account.is_testable or account.may(os.X_OK, path)]:
        yield from _check_interpreter(runnable[0])
    else:
        fix = f"chmod a+rx {quote(found[0])}, and let {account.name} into the folders above it"
        yield Finding("fault", f"{account.name} may not run {found[0]}", fix)


def _check_interpreter(path: str) -> Iterator[Finding]:
    with suppress(PermissionError), open(path, "rb") as file:  # a binary needs no read permission
        named = re.match(rb"#![ \t]*(/[^ \t\n]+)", file.read(256))
        if named and not os.path.exists(interpreter := os.fsdecode(named[1])) and not is_hidden(interpreter):
            problem = f"{path} needs the interpreter {interpreter!r}, which is missing"
            yield Finding("fault", problem, "install it, or mend the #! line and its line ending")
