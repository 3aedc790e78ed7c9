"""Defines the value of an `http` command, and puts values into its URL and headers."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated
from urllib.parse import quote, urlencode, urlsplit

from yaml import Node

from checkerd.language.expressions.expression import Expression
from checkerd.language.expressions.scope import Scope
from checkerd.language.expressions.template import DataTemplate, Template, expressions_of, variables_read
from checkerd.language.failures import ErrorType, Failure
from checkerd.language.raw_bytes import to_bytes
from checkerd.language.reader import Reader, data_template, spelt_template, template
from checkerd.language.values import Json, brief, to_json, to_text
from checkerd.language.yaml_file import shapes
from checkerd.language.yaml_file.forms import takes
from checkerd.language.yaml_file.shapes import NULL_IS_A_VALUE, Section, list_of, map_of

_TOKEN = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_BEFORE_THE_PATH = re.compile(r"[^/?#]*(?:/|//[^/?#]*)?")
_LOGIN_FOLLOWS = re.compile(r"[^/?#]*@")
_PART_OF_A_HOST = re.compile(r"[\w.:\[\]-]*")
_SYNTAX = "%/:=&?~#+!$,;'@()*[]"


@takes(template)
def _url(reader: Reader, node: Node) -> Template:
    url = template(reader, node)
    if not url.expressions and (problem := _problem_with_url(reader.text(node).strip())):
        reader.reject(node, problem)
    return url


def _problem_with_header(name: str) -> str | None:
    return None if _TOKEN.fullmatch(name) else f"'{name}' cannot name a header; use letters, digits and -"


class WebCall(Section, frozen=True, kw_only=True):
    url: Annotated[Template, _url]
    """An http or https URL."""
    method: Annotated[Template | None, template] = None
    """The default is GET, or POST if there is a body."""
    headers: Annotated[dict[str, Template | DataTemplate], map_of(spelt_template, _problem_with_header)] = {}
    """Request headers, by name."""
    query: Annotated[dict[str, Template | DataTemplate], map_of(spelt_template)] = {}
    """Parameters to add to the URL."""
    json: Annotated[DataTemplate | None, data_template, NULL_IS_A_VALUE] = None
    """A value to send as a JSON body."""
    body: Annotated[Template | None, template] = None
    """Text to send as the body."""
    statuses: Annotated[tuple[int, ...], list_of(shapes.whole_number("an HTTP status", 100, 599))] = ()
    """The statuses that mean success. The default is any 2xx."""
    redirects: Annotated[bool, shapes.boolean] = False
    """Whether to follow redirects. Credentials do not follow to another server."""

    def conflict(self, document: Reader) -> str | None:
        return "'json' and 'body' cannot go together; keep one" if self.json and self.body else None

    @property
    def expressions(self) -> Sequence[Expression]:
        named = *self.headers.values(), *self.query.values()
        return expressions_of([self.url, self.method, self.json, self.body, *named])

    def render(self, scope: Scope) -> Json:
        body = to_json(self.json.render(scope)) if self.json else self.body.text(scope) if self.body else None
        method = self.method.strict_text(scope).upper() if self.method else "GET" if body is None else "POST"
        if not _TOKEN.fullmatch(method) and not scope.unknown & variables_read([self.method]):
            raise _failure(f"{brief(method)} is not an HTTP method; write one like POST")
        headers = {name: value.strict_text(scope) for name, value in self.headers.items()}
        for name, value in headers.items():
            if re.search(r"[\r\n\0]", value):
                raise _failure(f"the header {name} cannot hold a line break; remove it, as trim() does at the ends")
        if self.json and "content-type" not in map(str.lower, headers):
            headers["Content-Type"] = "application/json"
        is_known = not (scope.unknown and scope.unknown & variables_read([self.url]))
        url = self._with_query(_fill_in(self.url, scope), scope) if is_known else self.url.text(scope)
        request = {"method": method, "url": url, "headers": headers, "body": body, "statuses": list(self.statuses)}
        return request | {"redirects": True} if self.redirects else request

    def _with_query(self, url: str, scope: Scope) -> str:
        values = {name: value.strict_value(scope) for name, value in self.query.items()}
        pairs = [
            (name, to_bytes(to_text(item)))
            for name, value in values.items()
            for item in (value if isinstance(value, list) else [value])
            if item is not None
        ]
        parts = urlsplit(url)
        query = "&".join(filter(None, (quote(to_bytes(parts.query), _SYNTAX), urlencode(pairs, quote_via=quote))))
        return parts._replace(path=quote(to_bytes(parts.path), _SYNTAX), query=query, fragment="").geturl()


def _fill_in(url: Template, scope: Scope) -> str:
    """Returns the filled-in URL. A template at the very start is a base URL; any other stays within its part."""
    filled = ""
    for number, part in enumerate(url.parts):
        if isinstance(part, str):
            filled += part
            continue
        value = part.strict_text(scope)
        rest = "".join(later for later in url.parts[number:] if isinstance(later, str))
        if number and (not _BEFORE_THE_PATH.fullmatch(filled) or _LOGIN_FOLLOWS.match(rest)):
            is_whole_segment = filled.endswith("/") and not re.search("[?#]", filled) and re.match("[/?#]|$", rest)
            if value in ("", ".", "..") and is_whole_segment:
                raise _failure(f"{part.source} is '{value}', which would lead to another path of the URL")
            value = quote(to_bytes(value), safe="")
        elif number and not _PART_OF_A_HOST.fullmatch(value):
            raise _failure(f"{part.source} stands in the URL's host, and cannot be {brief(value)}; put a / before it")
        filled += value
    if problem := _problem_with_url(filled.strip()):
        raise _failure(problem)
    return filled.strip()


def _problem_with_url(url: str) -> str | None:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return None
    return f"{brief(url)} is not an http or https URL; write one like https://example.com/health"


def _failure(message: str) -> Failure:
    return Failure(ErrorType.TEMPLATE, message)
