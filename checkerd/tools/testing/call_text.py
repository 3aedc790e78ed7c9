"""How a dry run shows a call."""

from checkerd.commands.kind import Call
from checkerd.config.settings import Settings
from checkerd.language.values import Json
from checkerd.tools.testing.patterns import ssh_target


def shown_call(call: Call, settings: Settings) -> dict[str, Json]:
    details = {
        "ssh": call.ssh and (call.ssh if isinstance(call.ssh, str) else ssh_target(call.ssh)),
        "user": call.user,
        "workdir": call.workdir,
        "env": call.environment,
        "stdin": call.stdin,
        "headers": call.request.get("headers"),
        "body": call.request.get("body"),
    }
    return {"command": call.kind.shown(call, settings)} | {key: value for key, value in details.items() if value}
