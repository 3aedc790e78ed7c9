"""Runs the `checker` program. Each command imports only what it needs, since start-up is most of its time."""

import gc
import os
import signal
import sys
from importlib import import_module
from typing import NoReturn

from checkerd.base.errors import Refused
from checkerd.base.utf8_mode import restart_in_utf8_mode


def main() -> NoReturn:
    restart_in_utf8_mode()
    gc.disable()  # imports make no garbage, and looking for it takes 3 ms
    import click

    from checkerd.api.grammar import checker
    from checkerd.api.options import LocalCall, Request

    gc.freeze()
    gc.enable()
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status = request = checker.main(prog_name="checker", standalone_mode=False)
        if isinstance(request, Request):
            call = request.action
            if not isinstance(call, LocalCall):
                call = LocalCall("remote.ask_daemon", {"operation": call})
            module, function = call.function.split(".")
            # A command that fails only by raising returns nothing.
            status = getattr(import_module(f"checkerd.cli.{module}"), function)(request, **call.arguments) or 0
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        status = error.exit_code
    except Refused as error:
        from checkerd.cli.terminal import complain

        complain(str(error))
        status = error.exit_status
    except (KeyboardInterrupt, click.Abort):
        status = 128 + signal.SIGINT
    except BrokenPipeError:
        status = 128 + signal.SIGPIPE
    except OSError as error:
        print(f"checker: {error}", file=sys.stderr)
        status = 1
    sys.stderr.flush()
    os._exit(status)
