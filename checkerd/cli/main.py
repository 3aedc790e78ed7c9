"""The entry point. Each kind of request imports what it needs, since start-up is most of a command's time."""

import os
import signal
import sys
from importlib import import_module
from typing import NoReturn

import click

from checkerd.api.grammar import checker
from checkerd.api.options import Request
from checkerd.base.errors import Refused
from checkerd.base.utf8_mode import restart_in_utf8_mode

_LOCAL_OPERATIONS = {
    "run": ("run", "run_file"),
    "dry-run": ("dry_run", "show_plan"),
    "lint": ("lint", "lint"),
    "test": ("test", "run_tests"),
    "schema": ("schema", "print_schema"),
    "completion": ("completion", "print_script"),
    "doctor": ("doctor", "examine"),
    "install": ("install", "set_up_host"),
    "uninstall": ("install", "clear_host"),
    "import.crontab": ("crontab", "import_crontabs"),
    "web": ("web", "serve"),
    "web.login": ("web", "print_link"),
    "web.logout": ("web", "log_out"),
    "web.token.create": ("web", "create_token"),
    "web.token.list": ("web", "list_tokens"),
    "web.token.revoke": ("web", "revoke_token"),
    "cluster.join": ("cluster", "join_cluster"),
    "notify.test": ("notify", "send_test"),
}


def main() -> NoReturn:
    restart_in_utf8_mode()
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
    module, function = _LOCAL_OPERATIONS.get(request.operation, ("remote", "ask_daemon"))
    status: int = getattr(import_module(f"checkerd.cli.{module}"), function)(request)
    return status
