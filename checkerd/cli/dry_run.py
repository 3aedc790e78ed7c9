"""Carries out `checker run --dry-run`."""

from checkerd.api.options import Request
from checkerd.cli.terminal import compact, harmless, print_json, styled
from checkerd.config.settings import load_settings
from checkerd.language.loader import load_procedure
from checkerd.language.values import Json
from checkerd.language.yaml_file.document import read_source
from checkerd.tools.testing.dry_run import DryRun, Part

_MOST_CALLS_SHOWN = 200


def show_plan(request: Request, path: str, values: dict[str, Json]) -> int:
    settings = load_settings(request.config)
    procedure = load_procedure(path, read_source(path), settings.defaults)
    parts = DryRun(procedure, values, settings).parts()
    if request.as_json:
        print_json(parts)
    else:
        for part in parts:
            _show(part)
        print("Nothing was run. A template that is left in stands for a secret, or a value that only a real run has.")
    return int(any("error" in command for part in parts for command in part["commands"]))


def _show(part: Part) -> None:
    print(styled(harmless(f"[{part['kind']}] {part['name']}"), bold=True))
    for command in part["commands"]:
        lines = [_call_text(call) for call in command.get("calls", ())[:_MOST_CALLS_SHOWN]]
        if (left_out := len(command.get("calls", ())) - _MOST_CALLS_SHOWN) > 0:
            lines.append(f"… and {left_out} more; --json has them all")
        lines += [f"must give: {each}" for each in command.get("expect", ())]
        lines += [f"the step is skipped: {command['skipped']}"] if "skipped" in command else []
        lines += [f"would fail: {command['error']}"] if "error" in command else []
        text = "\n".join(lines or ["(no calls)"]).replace("\n", "\n" + " " * 13)
        print(harmless(f"  {command['role']:<11}{text}"))


def _call_text(call: dict[str, str]) -> str:
    settings = "".join(
        f"\n  {key}: {compact(value) if key != 'ssh' else value}" for key, value in call.items() if key != "command"
    )
    return call["command"].rstrip("\n") + settings
