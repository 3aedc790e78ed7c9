"""Logs browsers in and out."""

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from checkerd.web.access import AccessPolicy
from checkerd.web.keys import SESSION_LIFETIME, Key
from checkerd.web.rendering import render


def log_in(request: Request) -> Response:
    policy: AccessPolicy = request.app.state.policy
    code, response = request.query_params.get("code"), RedirectResponse("/", 303)
    if code and request.method == "GET" and (link := policy.keys.use_once(code, "link")):
        session = policy.keys.issue(Key("session", link.who), SESSION_LIFETIME)
        response.set_cookie(
            policy.cookie, session, SESSION_LIFETIME, httponly=True, samesite="lax", secure=policy.is_secure(request)
        )
    elif not policy.keys.find(request.cookies.get(policy.cookie, ""), "session"):
        return render(request, "login.html", 401, is_spent=bool(code))
    return response


def log_out(request: Request) -> Response:
    policy: AccessPolicy = request.app.state.policy
    policy.keys.use_once(request.cookies.get(policy.cookie, ""), "session")
    response = RedirectResponse("/login", 303)
    response.delete_cookie(policy.cookie)
    return response


ROUTES = [Route("/login", log_in), Route("/logout", log_out, methods=["POST"])]
