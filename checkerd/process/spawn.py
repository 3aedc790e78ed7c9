"""Starts a spec's command in a session of its own."""

import errno
import os
import pwd
import signal
import sys
from contextlib import suppress
from functools import cache
from typing import Any

from checkerd.process.process_tree import CALL_VARIABLE
from checkerd.process.protocol import CommandSpec

NUL_PROBLEM = "an argument or variable holds a NUL byte, which no program can be given"
CRLF_PROBLEM = "has a Windows line ending (CRLF), so its interpreter was not found; convert the file with dos2unix"
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_KEPT_UNDER_A_USER = (b"PATH", b"LANG", b"LC_ALL", b"LC_CTYPE", b"TZ")


class NotStarted(Exception):
    """Says why the command could not start."""

    errno: int | None = None


def spawn(spec: CommandSpec, stdout: int, stderr: int, stdin: int | None = None) -> int:
    """Starts the command and returns its pid, which the caller must reap. Raises NotStarted."""
    argv = spec["argv"]
    options: dict[str, Any] = {"cwd": spec["workdir"], "env": own_environment()}
    try:
        if spec["user"]:
            options |= _as_user(spec["user"], spec["workdir"], (stdout, stderr))
        added = {**spec["env"], CALL_VARIABLE: spec["id"]}
        options["env"] = options["env"] | {os.fsencode(name): os.fsencode(value) for name, value in added.items()}
        # The usual case needs only what posix_spawn has, which does less work.
        if not (spec["user"] or spec["workdir"] or "PATH" in added):
            files = enumerate((stdin, stdout, stderr))
            streams = [(os.POSIX_SPAWN_DUP2, file, number) for number, file in files if file is not None]
            with suppress(NotImplementedError):  # a Python built against an old libc, as conda's is, has no setsid
                return os.posix_spawnp(
                    argv[0], argv, options["env"], file_actions=streams, setsid=True, setsigdef=_IGNORED_BY_PYTHON
                )
        import subprocess

        child = subprocess.Popen(argv, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True, **options)
        child.returncode = 0  # or Popen would reap it first
        return child.pid
    except OSError as error:
        failure = NotStarted(_explain(error, spec))
        failure.errno = error.errno
        raise failure from None
    except ValueError:
        raise NotStarted(NUL_PROBLEM if argv[0] else "the program's name is empty") from None


def python_module(name: str) -> list[str]:
    """Returns the words that run one of our modules, as shielded from a job's PYTHON* variables as this process is."""
    return [sys.executable, "-Xutf8", "-Im" if sys.flags.isolated else "-Pm", name]


def login_variables(account: pwd.struct_passwd) -> dict[str, str]:
    return {"HOME": account.pw_dir, "USER": account.pw_name, "LOGNAME": account.pw_name, "SHELL": account.pw_shell}


@cache
def own_environment() -> dict[bytes, bytes]:
    """Returns the environment as this process was given it. Python adds LC_CTYPE to a bare one, such as cron's."""
    with open("/proc/self/environ", "rb") as file:
        return {name: value for name, _, value in (entry.partition(b"=") for entry in file.read().split(b"\0")) if name}


def account_of(user: str) -> pwd.struct_passwd:
    try:
        return pwd.getpwuid(int(user)) if user.isdecimal() else pwd.getpwnam(user)
    except (KeyError, OverflowError, ValueError):
        raise NotStarted(f"there is no user '{user}'") from None


def _as_user(user: str, workdir: str | None, pipes: tuple[int, int]) -> dict[str, Any]:
    """Returns the arguments of Popen that run a command as that user. Raises NotStarted."""
    account = account_of(user)
    options = {
        "cwd": workdir or (account.pw_dir if os.path.isdir(account.pw_dir) else "/"),
        "env": {name: value for name, value in own_environment().items() if name in _KEPT_UNDER_A_USER}
        | {name.encode(): os.fsencode(value) for name, value in login_variables(account).items()},
    }
    if account.pw_uid == os.geteuid():
        return options
    if os.geteuid() != 0:
        raise NotStarted(f"only root can run a command as '{user}'; run checkerd as root, or remove 'user'")
    for pipe in pipes:
        os.fchown(pipe, account.pw_uid, account.pw_gid)  # or `echo >/dev/stderr` is denied
    groups = os.getgrouplist(account.pw_name, account.pw_gid)
    return options | {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": groups}


def _explain(error: OSError, spec: CommandSpec) -> str:
    program = spec["argv"][0]
    if spec["workdir"] and error.filename == spec["workdir"]:
        return f"the workdir {spec['workdir']}: {error.strerror}"
    if error.errno == errno.ENOEXEC:
        return "it is not a program; give a script a #! line"
    if error.errno == errno.ENOENT and (path := _find_program(spec)):
        return _missing_interpreter(path)
    # A search of PATH gives this error in place of that one if any folder on it is closed to the user.
    path = _find_program(spec) if error.errno == errno.EACCES and "/" not in program else None
    if path and os.access(path, os.X_OK) and interpreter_line(path).endswith(b"\r\n"):
        return _missing_interpreter(path)
    if error.errno == errno.ENOENT and "/" not in program:
        return "not found on PATH; install it, give its full path, or name it under 'plugins' in checkerd.yaml"
    return str(error.strerror)


def _find_program(spec: CommandSpec) -> str | None:
    program = spec["argv"][0]
    search_path = spec["env"].get("PATH", os.environ.get("PATH", os.defpath))
    folders = [""] if "/" in program else search_path.split(":")
    return next(filter(os.path.isfile, (os.path.join(spec["workdir"] or "", each, program) for each in folders)), None)


def interpreter_line(path: str) -> bytes:
    """Returns the file's #! line, or nothing if it is not a script."""
    with suppress(OSError), open(path, "rb") as file:
        return line if (line := file.readline(256)).startswith(b"#!") else b""
    return b""


def _missing_interpreter(path: str) -> str:
    """Explains why the kernel says "no such file" of a program that is there."""
    if not (line := interpreter_line(path)):
        return f"the loader or interpreter that {path} needs was not found; it may be built for another system"
    if line.endswith(b"\r\n"):
        return f"the #! line of {path} {CRLF_PROBLEM}"
    return f"the interpreter in the #! line of {path} was not found: {line[2:].decode(errors='replace').strip()}"
