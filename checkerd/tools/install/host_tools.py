"""Runs the host's own tools."""

import os
import shlex
import subprocess

from checkerd.base.errors import Refused


def require_root(command: str) -> None:
    if os.geteuid() != 0:
        raise Refused(f"'checker {command}' changes the whole host and needs root; run it with sudo")


def has_systemd() -> bool:
    return os.path.isdir("/run/systemd/system")


def run_tool(*words: str) -> str:
    """Returns the tool's output. Raises OSError and not Refused, since a part of the work is done by then."""
    # After a plain `su`, PATH lacks the folders that useradd is in.
    environment = os.environ | {"PATH": f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"}
    done = subprocess.run(words, env=environment, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    if done.returncode:
        raise OSError(f"{shlex.join(words)} failed; mend this and run the command again:\n{done.stderr.strip()}")
    return done.stdout
