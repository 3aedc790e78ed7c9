"""Makes the OpenAPI description from the routes."""

from functools import cache
from inspect import signature
from typing import Any, BinaryIO, TypedDict

import msgspec

from checkerd import __version__
from checkerd.web.routes import ENDPOINTS, PREFIX, Endpoint, parameters_of

Schema = dict[str, Any]
_PROBLEMS = {
    "400": "Refused; nothing was started.",
    "401": "There is no valid token.",
    "403": "Actions are off, or beyond this token.",
    "404": "There is no such procedure, task or log.",
    "503": "The daemon cannot be reached, or cannot store anything.",
}


class Problem(TypedDict):
    error: str


@cache
def description() -> Schema:
    answers = [signature(endpoint.function).return_annotation for endpoint in ENDPOINTS]
    (problem, *schemas), components = msgspec.json.schema_components(
        [Problem, *(bytes if answer is BinaryIO else answer for answer in answers)],
        ref_template="#/components/schemas/{name}",
    )
    paths: Schema = {}
    for endpoint, answer, schema in zip(ENDPOINTS, answers, schemas, strict=True):
        content = {"application/octet-stream": {}} if answer is BinaryIO else _json(schema)
        responses = {status: {"description": text, "content": _json(problem)} for status, text in _PROBLEMS.items()}
        paths.setdefault(PREFIX + endpoint.path, {})[endpoint.method.lower()] = _request(endpoint) | {
            "operationId": endpoint.function.__name__,
            "summary": endpoint.function.__doc__,
            "responses": {str(endpoint.status): {"description": "Done.", "content": content}} | responses,
        }
    return {
        "openapi": "3.1.0",
        "info": {"title": "checkerd", "version": __version__},
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _request(endpoint: Endpoint) -> Schema:
    (whole,) = msgspec.json.schema_components([parameters_of(endpoint.function)])[1].values()
    in_path = {name: schema for name, schema in whole["properties"].items() if f"{{{name}}}" in endpoint.path}
    others = {name: schema for name, schema in whole["properties"].items() if name not in in_path}
    parameters = [{"name": name, "in": "path", "required": True, "schema": schema} for name, schema in in_path.items()]
    if endpoint.method == "GET":
        return {
            "parameters": parameters + [{"name": name, "in": "query", "schema": each} for name, each in others.items()]
        }
    body = {"type": "object", "properties": others, "additionalProperties": False}
    return {"parameters": parameters, "requestBody": {"content": _json(body)}}


def _json(schema: Schema) -> Schema:
    return {"application/json": {"schema": schema}}
