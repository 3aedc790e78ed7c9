"""What a supervisor says while it keeps a run's lock for processes that could not be ended."""

import json
from typing import TypedDict
from zlib import crc32

from checkerd.process.protocol import CommandSpec, Outcome, survivors_text


class Hold(TypedDict):
    """Like a spec, it crosses from one version to the next: add keys, and never change one."""

    log_dir: str  # tells the run
    work: int
    text: str


def hold_for(spec: CommandSpec, outcome: Outcome) -> Hold:
    return Hold(log_dir=spec["log_dir"], work=work_of(spec), text=survivors_text(outcome))


def work_of(spec: CommandSpec) -> int:
    """Returns a number that is the same for each attempt at one call."""
    parts = [spec.get(key) for key in ("argv", "env", "workdir", "user", "stdin", "remote")]
    return crc32(json.dumps(parts, sort_keys=True).encode())
