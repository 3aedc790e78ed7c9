"""Whether the programs, users and workdirs that are named exist, where the daemon would look for them."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from shlex import quote

from checkerd.tools.doctor.accounts import Account, is_hidden
from checkerd.tools.doctor.findings import AS_ROOT, Finding
from checkerd.tools.doctor.needs import TEMPLATED, Need, needs_of
from checkerd.tools.doctor.procedures import unread
from checkerd.tools.doctor.subject import Subject


def check_programs(subject: Subject) -> Iterator[Finding]:
    yield from unread(subject)
    if not (settings := subject.settings):
        return
    plugins = {f"plugin '{name}'": words for name, words in settings.plugins.items()}
    for name, words in (plugins | {"default-plugin": settings.default_plugin}).items():
        for finding in _check(subject, Need(words[0])) if words else ():
            yield finding._replace(message=f"{name}: {finding.message}")
    needed_by: dict[Need, list[str]] = {}
    for procedure in subject.procedures_for_this_node:
        for need in needs_of(procedure, settings):
            needed_by.setdefault(need, []).append(procedure.name)
    for need, names in needed_by.items():
        yield from (finding._replace(procedures=tuple(names)) for finding in _check(subject, need))
    if needed_by and not subject.account.is_testable:
        yield Finding("unchecked", "whether their users may run them", AS_ROOT)
    yield Finding("ok", "the programs, users and workdirs that are named exist")


def _check(subject: Subject, need: Need) -> Iterator[Finding]:
    if TEMPLATED in need:
        yield Finding("unchecked", "a program, user, workdir or PATH that comes from a template")
    account = subject.account
    if need.user and need.user != TEMPLATED:
        if not (named := Account.named(need.user)):
            yield Finding("fault", f"there is no user '{need.user}'", f"useradd --system {quote(need.user)}")
        elif account.uid not in (0, named.uid):
            problem = f"only root can run a command as '{need.user}'"
            yield Finding("fault", problem, "run checkerd as root, or remove 'user'")
        else:
            account = named
    # A relative path starts from the daemon's own folder, which under systemd is the root.
    start = f"/proc/{subject.pid}/cwd" if subject.pid else "/" if subject.unit else "."
    with suppress(OSError):
        start = os.readlink(start)
    if need.workdir and need.workdir != TEMPLATED:
        start = os.path.join(start, need.workdir)
        yield from _check_workdir(start, account)
    elif account.uid != subject.account.uid:
        start = os.path.expanduser(f"~{account.name}")
    is_adrift = need.workdir == TEMPLATED and "/" in need.program[1:] and not os.path.isabs(need.program)
    if need.program != TEMPLATED and not is_adrift:
        yield from _check_program(subject, need, start, account)


def _check_workdir(path: str, account: Account) -> Iterator[Finding]:
    if is_hidden(path) and not account.is_testable:
        yield Finding("unchecked", f"the workdir {path} is closed to you", AS_ROOT)
    elif not is_hidden(path) and not os.path.isdir(path):
        yield Finding("fault", f"the workdir {path} is missing", f"install -d -o {account.name} {quote(path)}")
    elif account.is_testable and not account.may(os.X_OK, path):
        fix = f"give {account.name} the x permission on it, and on the folders above it"
        yield Finding("fault", f"{account.name} cannot enter the workdir {path}", fix)


def _check_program(subject: Subject, need: Need, start: str, account: Account) -> Iterator[Finding]:
    program, folders, where = need.program, [""], "does not exist"
    if "/" not in program:
        if need.search_path == TEMPLATED:
            return
        if need.search_path is None and subject.environment is None:
            yield Finding("unchecked", "programs on the daemon's PATH, which is closed to you", AS_ROOT)
            return
        search_path = need.search_path or (subject.environment or {}).get("PATH", os.defpath)
        folders = search_path.split(":")
        where = "is not on the PATH in its 'env'" if need.search_path else f"is not on the daemon's PATH, {search_path}"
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
