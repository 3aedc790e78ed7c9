"""Serves the pages that only show things."""

import re
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from checkerd.api.jobs import JobDetails, JobSource, RunSummary
from checkerd.base.errors import NotFound
from checkerd.base.status import Status
from checkerd.web import charts, wording
from checkerd.web.api import Api
from checkerd.web.logs import PIECE, read_piece
from checkerd.web.rendering import render
from checkerd.web.routes import api_for, arguments_for, cluster_for, parameters_of
from checkerd.web.timeline import StepRun, timeline_of

_PAGE = 50
_GRID_RUNS = 40
_GRID_STEPS = 100
_SOURCE_LINES = 5000
_LINE_PARTS = re.compile(r"""(\s*(?:- )?[\w@."'-]+:(?=\s|$))?(.*?)((?:^|\s)#\s.*)?""", re.DOTALL)


def overview(request: Request) -> Response:
    api, given = api_for(request), request.query_params.get("page", "")
    page = max(int(given), 1) if re.fullmatch("[0-9]{1,9}", given) else 1
    wanted = _query_for(Api.list_procedures, request, offset=(page - 1) * _PAGE, limit=_PAGE)
    found = api.list_procedures(**wanted)
    pages = -(-found["total"] // _PAGE)
    if 0 < pages < page:  # the list may shrink under a page that is open
        page, wanted["offset"] = pages, (pages - 1) * _PAGE
        found = api.list_procedures(**wanted)
    filters = {name: wanted[name] for name in ("q", "state", "tag", "kind")}
    cluster = request.app.state.cluster_status.note(daemon := api.status())
    return render(
        request, "overview.html", found=found, filters=filters, page=page, pages=pages, daemon=daemon, cluster=cluster
    )


def nodes(request: Request) -> Response:
    cluster = cluster_for(request)
    found = api_for(request).list_nodes() if not cluster or cluster["database_up"] else []
    return render(request, "nodes.html", nodes=found, cluster=cluster)


def procedure(request: Request) -> Response:
    api, wanted = api_for(request), _query_for(Api.show_procedure, request)
    job = api.show_procedure(**wanted)
    source = api.show_source(job["name"]) if "vars" in job else None
    columns = job["runs"][:_GRID_RUNS][::-1]
    return render(
        request,
        "procedure.html",
        job=job,
        health=api.show_health(job["name"], job["user"]),
        instance=wanted["instance"],
        chart=charts.duration_chart(job["runs"]),
        columns=columns,
        grid=_grid(api, job, columns),
        source=source,
        lines=_source_lines(source, job.get("own_error", job["error"])) if source else [],
        cluster=cluster_for(request),
    )


def tasks(request: Request) -> Response:
    wanted = _query_for(Api.list_tasks, request, limit=_PAGE + 1)
    found = api_for(request).list_tasks(**wanted)
    filters = {name: wanted[name] for name in ("procedure", "user", "status")}
    older = found[_PAGE - 1]["task_uuid"] if len(found) > _PAGE else None
    return render(
        request,
        "tasks.html",
        tasks=found[:_PAGE],
        older=older,
        is_first=not wanted["before"],
        filters=filters,
        statuses=list(Status),
        cluster=cluster_for(request),
    )


def task(request: Request) -> Response:
    api = api_for(request)
    record = api.show_task(request.path_params["id"])
    if record["task_uuid"] != request.path_params["id"]:
        return RedirectResponse(f"/tasks/{record['task_uuid']}", 302)
    timeline = timeline_of(record)
    start = wording.moment(record["started_at"] or record["created_at"])
    span = charts.Span(start, wording.moment(record["finished_at"]) if record["finished_at"] else time.time())
    logs: dict[str, Any] = {}
    for stream in ("stdout", "stderr") if record["log_dir"] else ():
        try:
            logs[stream] = read_piece(record, stream)
        except NotFound as problem:
            logs[stream] = {"problem": str(problem)}
    return render(
        request,
        "task.html",
        task=record,
        timeline=timeline,
        span=span,
        logs=logs,
        children=api.tasks_among(timeline["children"]),
        job_in_force=partial(_job_in_force, api, record["task_name"]),
        cluster=cluster_for(request),
    )


def log(request: Request) -> Response:
    api, wanted = api_for(request), _query_for(Api.read_log, request, limit=4 * PIECE)
    piece, record = api.read_log(**wanted), api.show_task(wanted["id"])
    stream, cluster = wanted["stream"], cluster_for(request)
    return render(request, "log.html", task=record, stream=stream, piece=piece, step=4 * PIECE, cluster=cluster)


def _job_in_force(api: Api, name: str) -> JobDetails | None:
    try:
        return api.show_procedure(name)
    except NotFound:
        return None


def _query_for(function: Callable[..., Any], request: Request, **fixed: Any) -> dict[str, Any]:
    """Returns a method's arguments from the URL, passing over unknown ones, such as a mail program's tracking."""
    known = parameters_of(function).__struct_fields__
    query = {name: value for name, value in request.query_params.items() if name in known}
    return arguments_for(function, query | request.path_params | fixed)


def _grid(api: Api, job: JobDetails, columns: list[RunSummary]) -> dict[tuple[str, bool], list[StepRun | None]]:
    """Returns how each step went in each run, by name and whether it is of `finally`. Removed steps come last."""
    details: Any = job
    rows = [*((name, False) for name in job.get("steps", ())), *((name, True) for name in details.get("finally", ()))]
    runs = [{(step["name"], step["is_final"]): step for step in api.outline_of(run, job["user"])} for run in columns]
    rows = list(dict.fromkeys([*rows, *(row for run in runs for row in run)]))[:_GRID_STEPS]
    return {row: [run.get(row) for run in runs] for row in rows}


def _source_lines(source: JobSource, error: str | None) -> list[tuple[tuple[str, ...], list[str]]]:
    """Returns each line as its key, its value and its comment, with the load errors that are at it."""
    lines = re.split(r"\r\n|[\r\n]", (source["text"] or "").removesuffix("\n"))[:_SOURCE_LINES]
    problems: dict[int, list[str]] = {}
    for number, message in re.findall(rf"(?m)^{re.escape(source['path'])}:([0-9]+):[0-9]+: (.*)", error or ""):
        problems.setdefault(min(int(number), len(lines)), []).append(message)
    parts = (_LINE_PARTS.fullmatch(line) for line in lines)
    return [(each.groups(""), problems.get(number, [])) for number, each in enumerate(parts, start=1) if each]


ROUTES = [
    Route("/", overview),
    Route("/procedures/{name}", procedure),
    Route("/nodes", nodes),
    Route("/tasks", tasks),
    Route("/tasks/{id}", task),
    Route("/tasks/{id}/logs/{stream}", log),
]
