"""Starts the `checkerd` program."""

import gc
import os
import sys

import click

from checkerd import __version__
from checkerd.api.options import config_option, examples
from checkerd.base.errors import Refused
from checkerd.base.utf8_mode import restart_in_utf8_mode


@click.command(
    params=[config_option()],
    epilog=examples("checkerd --config ./checkerd.yaml"),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="checkerd")
def main(config: str | None) -> None:
    """Watch a folder of procedures and run them, in the foreground.

    SIGHUP reloads. SIGTERM stops the daemon: running commands go on, and the next daemon continues their runs.
    """
    restart_in_utf8_mode()
    if os.getpid() == 1:
        from checkerd.daemon.container_init import split_off_init

        split_off_init()
    try:
        _serve(config and os.path.abspath(config))
    except* Refused as refusals:
        refusal = refusals.exceptions[0]
        assert isinstance(refusal, Refused)
        print(f"checkerd: {refusal}", file=sys.stderr)
        os._exit(refusal.exit_status)


def _serve(config: str | None) -> None:
    # Little that is made while starting is garbage, so looking for it among thousands of procedures is time lost.
    gc.disable()
    # Where rich is installed structlog loads it, for tracebacks that are never drawn here. That costs megabytes.
    sys.modules["rich"] = None  # type: ignore[assignment]
    import anyio

    from checkerd.daemon.daemon import Daemon
    from checkerd.daemon.directory_setup import claim_folders
    from checkerd.daemon.fault_alerts import tell_of_failed_start
    from checkerd.folder.trusted_files import load_trusted_settings
    from checkerd.log import set_up_logging
    from checkerd.store.database import StoreError
    from checkerd.store.history import reporting_damage
    from checkerd.supervision.fork_server_client import prepare_process

    settings = load_trusted_settings(config)
    prepare_process()
    claim_folders(settings)
    set_up_logging()

    async def run() -> None:
        if os.path.islink(seat := f"{settings.places.state_dir}/seat"):  # left by 0.2.0 in a cluster
            from checkerd.cluster.upgrade import fetch_own_store

            await fetch_own_store(settings, seat)
        async with anyio.create_task_group() as group:
            with reporting_damage():  # of what is read at the start
                await Daemon(settings, config, group).run()

    try:
        anyio.run(run)
    except* StoreError as errors:
        tell_of_failed_start(settings, str(errors.exceptions[0]))
        raise
