"""The entry point. Each kind of request imports what it needs, since start-up is most of a command's time."""

import os
import signal
import sys
from typing import NoReturn

import click

from checkerd.control.grammar import checker
from checkerd.control.options import Request
from checkerd.errors import Refused


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        request = checker.main(prog_name="checker", standalone_mode=False)
        status = _carry_out(request) if isinstance(request, Request) else request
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


def _carry_out(request: Request) -> int:
    if request.operation == "run":
        from checkerd.cli.run import run_file

        return run_file(request)
    if request.operation == "lint":
        from checkerd.cli.lint import lint

        return lint(request)
    if request.operation == "notify.test":
        from checkerd.cli.notify import send_test

        return send_test(request)
    from checkerd.cli.remote import ask_daemon

    return ask_daemon(request)
