"""Reads the `web` section alone, since the rest may name secrets that are closed to the dashboard."""

import os
import re
from contextlib import suppress
from typing import Annotated
from urllib.parse import urlsplit

import msgspec

from checkerd.base.errors import Refused
from checkerd.config.document import ConfigDocument
from checkerd.config.places import SYSTEM_CONFIG, SYSTEM_PLACES, Places, config_path, config_source, default_places
from checkerd.language.yaml_file import shapes
from checkerd.language.yaml_file.shapes import Section


def read_listen(text: str) -> tuple[str, int]:
    """Returns the host and port. A port alone is on loopback. Raises ValueError."""
    match = re.fullmatch(r"(?:(?:\[([0-9a-fA-F:.]+)]|([\w.-]*)):)?([0-9]{1,5})", text.strip())
    if not match or int(match[3]) > 65535:
        raise ValueError(f"'{text}' is not an address to listen on; write one like 127.0.0.1:8470")
    return match[1] or match[2] or "127.0.0.1", int(match[3])


def _origin(text: str) -> str:
    """Returns the URL's origin as a browser would send it. Raises ValueError."""
    with suppress(ValueError):
        url = urlsplit(text.strip().lower())
        is_bare = "@" not in url.netloc and not (url.path.strip("/") or url.query)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and is_bare:
            return f"{url.scheme}://{url.netloc.removesuffix(':443' if url.scheme == 'https' else ':80')}"
    raise ValueError(f"'{text}' is not the dashboard's URL; write one like https://jobs.example.com, with no path")


class WebSection(Section, frozen=True, kw_only=True):
    listen: Annotated[tuple[str, int], shapes.parsed(read_listen)] = ("127.0.0.1", 8470)
    """The address and port. The default is 127.0.0.1:8470."""
    actions: Annotated[bool, shapes.boolean] = False
    """Whether the dashboard and the API may run, cancel, retry, approve and pause."""
    url: Annotated[str | None, shapes.parsed(_origin)] = None
    """Where browsers reach it, behind a reverse proxy."""


class WebSettings(msgspec.Struct, frozen=True):
    web: WebSection
    places: Places
    is_for_system: bool

    @property
    def keys_dir(self) -> str:
        """Returns the folder of the keys. It is beside the state folder, which is closed to all but the daemon."""
        return f"{self.places.state_dir}-web"


def load_web_settings(option: str | None) -> WebSettings:
    """Returns the user's settings, or the system's for one with no config or daemon of their own. Raises Refused."""
    path, required = config_path(option)
    places = default_places()
    if not (required or os.path.exists(path) or os.path.exists(places.state_dir + "/state.lock")):
        path = SYSTEM_CONFIG if os.path.exists(SYSTEM_CONFIG) else path
    if path == SYSTEM_CONFIG and os.path.exists(path) and not os.access(path, os.R_OK):
        raise Refused(f"cannot read {path}; run as root, or join the group 'checkerd' and let that read the file")
    document = ConfigDocument(path, config_source(path, required))
    with document.raising_problems():
        places = (SYSTEM_PLACES if path == SYSTEM_CONFIG else places)._replace(**document.folders())
        section = document.keywords(document.root).get("web")
        web = WebSection.read(document, section) if section else WebSection()
    return WebSettings(web, places, path == SYSTEM_CONFIG)
