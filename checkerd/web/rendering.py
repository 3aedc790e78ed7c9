"""Renders pages. Templates and assets are all loaded at the start so that an upgrade cannot mix two versions."""

import socket
import time
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode
from zlib import crc32

import jinja2
from starlette.requests import Request
from starlette.responses import HTMLResponse

from checkerd import __version__
from checkerd.base.ids import new_task_id
from checkerd.web import charts, wording

_HERE = Path(__file__).parent
ASSETS = {path.name: path.read_bytes() for path in (_HERE / "static").iterdir()}


def link(path: str, **query: Any) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


def job_link(name: str, user: str | None = None, suffix: str = "", **query: Any) -> str:
    return link(f"/procedures/{quote(name, safe='')}{suffix}", user=user, **query)


_environment = jinja2.Environment(
    loader=jinja2.DictLoader({path.name: path.read_text("utf-8") for path in (_HERE / "templates").iterdir()}),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.globals.update(
    asset=lambda name: f"/static/{name}?{crc32(ASSETS[name]):x}",
    link=link,
    job_link=job_link,
    quote=partial(quote, safe=""),
    new_task_id=new_task_id,
    plural=wording.plural,
    version=__version__,
    host=socket.gethostname(),
    zone=lambda: time.strftime("%Z"),
)
_TIMES = (wording.local, wording.relative, wording.since, wording.duration, wording.schedule_in_words)
_FILTERS = (*_TIMES, wording.label, wording.size, wording.some_of, wording.as_text, charts.strip, charts.caption)
_environment.filters.update({each.__name__: each for each in _FILTERS})


def render(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    key = request.state.key
    may_act = bool(key and request.app.state.settings.web.actions and not key.read_only)
    values |= {"key": key, "may_act": may_act, "this_node": request.app.state.cluster_status.node}
    return HTMLResponse(_environment.get_template(template).render(values), status)
