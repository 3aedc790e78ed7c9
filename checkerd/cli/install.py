"""Carries out `checker install` and `checker uninstall`."""

from pathlib import Path

from checkerd.api.options import Request
from checkerd.base.users import OPERATORS_GROUP
from checkerd.cli.terminal import print_json
from checkerd.config.places import SYSTEM_PLACES
from checkerd.tools.install.installation import install
from checkerd.tools.install.layout import CONFIG, PROCEDURES, SCRIPTS, WEB_STATE, WEB_USER, Prefix
from checkerd.tools.install.removal import COMMAND_SCOPES, are_commands_running, uninstall

_KEPT = (str(CONFIG.parent), SYSTEM_PLACES.state_dir, str(WEB_STATE), SYSTEM_PLACES.log_dir)


def set_up_host(request: Request, prefix: str) -> None:
    install(places := Prefix(Path(prefix).absolute()))
    if request.as_json:
        print_json({"programs": str(SCRIPTS), "procedures": str(PROCEDURES), "examples": str(places.examples)})
    else:
        print(f"Installed. Put procedures in {PROCEDURES} (examples: {places.examples / 'procedures'}), then:")
        print("  systemctl enable --now checkerd")


def clear_host(request: Request, prefix: str) -> None:
    uninstall(Prefix(Path(prefix).absolute()))
    if request.as_json:
        print_json({"kept": _KEPT, "commands_running": are_commands_running()})
        return
    print(f"Removed. Kept: {', '.join(_KEPT)}, the group {OPERATORS_GROUP} and the user {WEB_USER}.")
    if are_commands_running():
        print("Commands that were running, and daemons they started, go on. To end them:")
        print(f"  systemctl stop '{COMMAND_SCOPES}'")
