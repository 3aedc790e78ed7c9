"""Carries out `checker completion`: prints a shell's script, or the answer that the script asks for."""

import os
from threading import Timer

from checkerd.api.completion_scripts import SHELLS
from checkerd.api.options import Request
from checkerd.base.errors import Refused
from checkerd.cli.terminal import print_json
from checkerd.language.yaml_file.document import Rejected

_LIMIT = 2.0


def print_script(request: Request, name: str, line: str | None) -> int:
    shell = SHELLS[name](line or "")
    if line is not None:
        # The line may name a pipe, or a file on a dead mount, and the prompt must come back.
        Timer(_LIMIT, os._exit, [1]).start()
        try:
            print(shell.complete())
        except (Refused, Rejected):
            return 1
    elif request.as_json:
        print_json({"shell": name, "script": shell.source()})
    else:
        print(shell.source(), end="")
    return 0
