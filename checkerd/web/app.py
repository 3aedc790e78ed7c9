"""Puts the dashboard's server together."""

import socket
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from checkerd.base.errors import NotFound, Refused, Unreachable
from checkerd.config.web import WebSettings
from checkerd.web import forms, openapi, pages, routes, sessions
from checkerd.web.access import AccessMiddleware, AccessPolicy, Denied
from checkerd.web.cluster_status import ClusterStatusCache
from checkerd.web.keys import Keys
from checkerd.web.listening import is_on_loopback
from checkerd.web.rendering import ASSETS, render
from checkerd.web.routes import PREFIX, json_response

_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def make_server(settings: WebSettings, keys: Keys, listener: socket.socket) -> uvicorn.Server:
    policy = AccessPolicy(settings.web, keys, listener.getsockname()[1], is_on_loopback=is_on_loopback(listener))
    app = Starlette(
        routes=[
            Route("/static/{name}", _asset),
            Route(f"{PREFIX}/openapi.json", lambda _: json_response(openapi.description())),
            *routes.ROUTES,
            *sessions.ROUTES,
            *pages.ROUTES,
            *forms.ROUTES,
        ],
        middleware=[Middleware(GZipMiddleware, compresslevel=1), Middleware(AccessMiddleware, policy, _refuse)],
        exception_handlers=dict.fromkeys((Refused, HTTPException, OSError, ClientDisconnect), _refuse),
    )
    app.router.redirect_slashes = False
    app.state.settings, app.state.policy, app.state.cluster_status = settings, policy, ClusterStatusCache()
    config = uvicorn.Config(
        app,
        loop="asyncio",
        ws="none",
        lifespan="off",
        log_level="warning",
        access_log=False,  # it would hold login codes
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=2,
    )
    config.load()
    return uvicorn.Server(config)


async def _asset(request: Request) -> Response:
    if (name := request.path_params["name"]) not in ASSETS:
        raise HTTPException(404)
    headers = {"Cache-Control": "max-age=31536000, immutable"}  # each link to one has its checksum
    return Response(ASSETS[name], media_type=_MEDIA_TYPES[Path(name).suffix], headers=headers)


def _refuse(request: Request, error: Exception) -> Response:
    status, message = 503, str(error)
    if isinstance(error, HTTPException):
        status, message = error.status_code, "there is no such page" if error.status_code == 404 else error.detail
    elif isinstance(error, Denied):
        status = error.status
    elif isinstance(error, Refused) and error.exit_status == Refused.exit_status:
        status = 404 if isinstance(error, NotFound) else 400
    if request.scope["path"].startswith("/api/"):
        response = json_response({"error": message}, status)
    else:
        response = render(
            request,
            "login.html" if status == 401 else "problem.html",
            status,
            code=status,
            message=message,
            is_daemon_away=isinstance(error, Unreachable),
            is_repeatable=request.method == "GET",
        )
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
