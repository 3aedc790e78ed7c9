"""Serves the forms that act: run, pause, resume, acknowledge, cancel, give up, retry and approve."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any
from urllib.parse import parse_qsl

import anyio
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from checkerd.api.procedures import VariableRecord
from checkerd.base.errors import Refused
from checkerd.web.access import Denied
from checkerd.web.api import Api
from checkerd.web.rendering import job_link, render
from checkerd.web.routes import ENDPOINTS, api_for, arguments_for, cluster_for, read_body
from checkerd.web.wording import as_text

_FIELD = "var."


async def run_form(request: Request) -> Response:
    form = await _read_form(request) if request.method == "POST" else None
    return await anyio.to_thread.run_sync(_run_form, request, form)


def _run_form(request: Request, form: dict[str, str] | None) -> Response:
    api, name = api_for(request), request.path_params["name"]
    api.permit_action(name)
    job = api.show_procedure(name)
    public = {key: variable for key, variable in job.get("vars", {}).items() if variable["visibility"] == "public"}
    offered = {key: _offered_text(variable) for key, variable in public.items()}
    typed, problem = offered | {key: form[_FIELD + key] for key in public if form and _FIELD + key in form}, None
    if form is not None:
        try:
            values = _changed(public, offered, typed)
            started = api.run(name, values, "now" in form, form.get("task_uuid"), form.get("node") or None)
            return RedirectResponse(f"/tasks/{started['task_uuid']}", 303)
        except Refused as refusal:
            if isinstance(refusal, Denied) or refusal.exit_status != Refused.exit_status:
                raise
            problem = str(refusal).replace("set it with --var", "fill in").replace("=VALUE", "")
    return render(
        request,
        "run.html",
        400 if problem else 200,
        job=job,
        public=public,
        typed=typed,
        problem=problem,
        skips_delay=form is None or "now" in form,
        node=form and form.get("node"),
        cluster=cluster_for(request),
    )


def _offered_text(variable: VariableRecord) -> str:
    return "" if variable["secret"] or variable["source"] or "default" not in variable else as_text(variable["default"])


def _changed(
    public: Mapping[str, VariableRecord], offered: Mapping[str, str], typed: Mapping[str, str]
) -> dict[str, Any]:
    """Returns the values that were changed. A field left as offered sends nothing, so its default keeps its type."""
    values: dict[str, Any] = {}
    for name, variable in public.items():
        if typed[name] != offered[name].replace("\r\n", "\n"):
            choices = {as_text(choice): choice for choice in variable["choices"]}
            values[name] = choices.get(typed[name], typed[name])
    return values


async def _act(function: Callable[..., Any], request: Request) -> Response:
    arguments = arguments_for(function, await _read_form(request) | request.path_params)
    answer = await anyio.to_thread.run_sync(partial(function, api_for(request), **arguments))
    page = f"/tasks/{answer['task_uuid']}" if "task_uuid" in answer else job_link(answer["name"], answer.get("user"))
    return RedirectResponse(page, 303)


async def _read_form(request: Request) -> dict[str, str]:
    pairs = parse_qsl((await read_body(request)).decode(errors="replace"), keep_blank_values=True)
    return {name: value.replace("\r\n", "\n") for name, value in pairs}


_BUTTONS = (Api.pause, Api.resume, Api.acknowledge, Api.cancel, Api.give_up, Api.retry, Api.approve)
ROUTES = [
    Route("/procedures/{name}/run", run_form, methods=["GET", "POST"]),
    *(Route(path, partial(_act, action), methods=["POST"]) for _, path, action, _ in ENDPOINTS if action in _BUTTONS),
]
