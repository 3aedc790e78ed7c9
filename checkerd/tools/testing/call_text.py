"""How a dry run shows a call."""

import re
from urllib.parse import unquote

from checkerd.commands.apicall import program_words
from checkerd.config.settings import Settings
from checkerd.engine.runtime import Call
from checkerd.language.scalars import show_duration
from checkerd.language.values import Json, to_json, to_text
from checkerd.language.words import join_words
from checkerd.metrics.exposition import label_text
from checkerd.tools.testing.patterns import request_line, ssh_target

_TEMPLATE_IN_A_QUERY = re.compile("%7B%7B.*?%7D%7D")


def shown_call(call: Call, settings: Settings, *, is_built_in: bool) -> dict[str, Json]:
    request = call.arguments if call.kind == "http" else {}
    details = {
        "ssh": call.ssh and (call.ssh if isinstance(call.ssh, str) else ssh_target(call.ssh)),
        "user": call.user,
        "workdir": call.workdir,
        "env": call.environment,
        "stdin": call.stdin,
        "headers": request.get("headers"),
        "body": request.get("body"),
    }
    command = join_words(call.arguments) if is_built_in else _command_text(call, settings)
    return {"command": command} | {key: value for key, value in details.items() if value}


def _command_text(call: Call, settings: Settings) -> str:
    given = call.arguments
    match call.kind:
        case "apicall":
            return join_words(program_words(given, settings))
        case "shell":
            return str(given["text"])
        case "http":
            return _TEMPLATE_IN_A_QUERY.sub(lambda template: unquote(template[0]), request_line(call))
        case "sleep":
            return f"sleep {given if isinstance(given, str) else show_duration(given)}"
        case "metric":
            return f"metric {given['name']}{{{label_text(given['labels'])}}} {to_text(given['value'])}"
    return f"const {to_json(given)}"
