"""Serves the JSON routes. A method's signature is the schema of its parameters, for checking them and for OpenAPI."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from inspect import signature
from typing import Any, BinaryIO, NamedTuple

import anyio
import msgspec
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from checkerd.api.nodes import ClusterStatus
from checkerd.base.errors import Refused, Unreachable
from checkerd.web.access import Denied
from checkerd.web.api import Api

PREFIX = "/api/v1"
_LARGEST_BODY = 1 << 20
_WAIT_POLL = 0.1


class Endpoint(NamedTuple):
    method: str
    path: str
    function: Callable[..., Any]
    status: int = 200


ENDPOINTS = (
    Endpoint("GET", "/status", Api.status),
    Endpoint("GET", "/nodes", Api.list_nodes),
    Endpoint("GET", "/jobs", Api.list_health),
    Endpoint("GET", "/jobs/{name}", Api.show_health),
    Endpoint("POST", "/jobs/{name}/acknowledge", Api.acknowledge),
    Endpoint("GET", "/procedures", Api.list_procedures),
    Endpoint("GET", "/procedures/{name}", Api.show_procedure),
    Endpoint("GET", "/procedures/{name}/source", Api.show_source),
    Endpoint("POST", "/procedures/{name}/run", Api.run, 202),
    Endpoint("POST", "/procedures/{name}/pause", Api.pause),
    Endpoint("POST", "/procedures/{name}/resume", Api.resume),
    Endpoint("GET", "/tasks", Api.list_tasks),
    Endpoint("GET", "/tasks/{id}", Api.show_task),
    Endpoint("GET", "/tasks/{id}/timeline", Api.show_timeline),
    Endpoint("GET", "/tasks/{id}/logs/{stream}", Api.read_log),
    Endpoint("GET", "/tasks/{id}/logs/{stream}/raw", Api.download_log),
    Endpoint("POST", "/tasks/{id}/cancel", Api.cancel),
    Endpoint("POST", "/tasks/{id}/give-up", Api.give_up),
    Endpoint("POST", "/tasks/{id}/retry", Api.retry, 202),
    Endpoint("POST", "/tasks/{id}/approve", Api.approve),
)


def api_for(request: Request) -> Api:
    return Api(request.app.state.settings, request.state.key)


def cluster_for(request: Request) -> ClusterStatus | None:
    cluster: ClusterStatus | None = request.app.state.cluster_status.cluster(api_for(request))
    return cluster


def json_response(value: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


@cache
def parameters_of(function: Callable[..., Any]) -> type[msgspec.Struct]:
    fields: list[Any] = [
        (name, each.annotation) if each.default is each.empty else (name, each.annotation, each.default)
        for name, each in signature(function).parameters.items()
        if name != "self"
    ]
    return msgspec.defstruct(function.__name__, fields, forbid_unknown_fields=True)


def arguments_for(function: Callable[..., Any], given: Mapping[str, Any], *, from_text: bool = True) -> dict[str, Any]:
    """Returns a method's checked arguments, or raises Refused. An empty field of a form or query is absent."""
    try:
        values = {name: value for name, value in given.items() if value != "" or not from_text}
        return msgspec.structs.asdict(msgspec.convert(values, parameters_of(function), strict=not from_text))
    except msgspec.ValidationError as error:
        known = ", ".join(parameters_of(function).__struct_fields__) or "none"
        raise Refused(f"bad request: {str(error).replace('`$.', '`')}; the parameters here are: {known}") from None


async def read_body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _LARGEST_BODY:
            raise Denied(413, f"the request is over the limit of {_LARGEST_BODY >> 20} MiB")
    return bytes(body)


async def _handle(endpoint: Endpoint, request: Request) -> Response:
    is_reading = endpoint.method == "GET"
    given = dict(request.query_params) if is_reading else await _json_body(request)
    arguments = arguments_for(endpoint.function, given | request.path_params, from_text=is_reading)
    api = api_for(request)
    answer = await anyio.to_thread.run_sync(lambda: endpoint.function(api, **arguments))
    if endpoint.function is Api.show_task:
        answer = await _once_ended(api, answer, arguments["wait"], request)
    elif endpoint.function is Api.download_log:
        return _download(answer, arguments["stream"])
    return json_response(answer, endpoint.status)


async def _json_body(request: Request) -> dict[str, Any]:
    if request.query_params:
        raise Refused("bad request: send the parameters as a JSON body, not in the URL")
    try:
        return msgspec.json.decode(await read_body(request) or b"{}", type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Refused(f"bad request: the body must be a JSON object: {error}") from None


async def _once_ended(api: Api, task: Any, seconds: float, request: Request) -> Any:
    began = time.monotonic()
    while not task["finished_at"] and (waited := time.monotonic() - began) < seconds:
        await anyio.sleep(min(_WAIT_POLL + waited / 10, 1, seconds - waited))
        if await request.is_disconnected():
            break
        with suppress(Unreachable):  # a restart of the daemon does not end the run
            task = await anyio.to_thread.run_sync(api.show_task, task["task_uuid"])
    return task


def _download(file: BinaryIO, name: str) -> Response:
    def chunks() -> Iterator[bytes]:
        with file:
            while chunk := file.read(1 << 20):
                yield chunk

    # Saying "identity" keeps a gigabyte away from the compressor.
    headers = {"Content-Disposition": f'attachment; filename="{name}.log"', "Content-Encoding": "identity"}
    return StreamingResponse(chunks(), media_type="application/octet-stream", headers=headers)


ROUTES = [Route(PREFIX + each.path, partial(_handle, each), methods=[each.method]) for each in ENDPOINTS]
