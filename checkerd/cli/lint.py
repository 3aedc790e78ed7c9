"""`checker lint`."""

import os
from collections.abc import Iterator
from contextlib import suppress

from checkerd.cli.terminal import complain, print_json
from checkerd.config.settings import SETTINGS_KEYS, load_settings
from checkerd.control.options import Request
from checkerd.errors import Refused
from checkerd.language.document import Document, LoadError, Rejected, read_source
from checkerd.language.loader import Defaults, load_procedure, procedure_name


def lint(request: Request) -> int:
    paths = [file for path in request.arguments["paths"] for file in _files_in(path)]
    try:
        defaults = load_settings(request.config).defaults
    except Refused:
        if not any(map(_is_settings, paths)):
            raise
        defaults = Defaults()
    rows = [{"path": path, "error": _problems(path, defaults)} for path in paths]
    errors = [row["error"] for row in rows if row["error"]]
    if request.as_json:
        print_json(rows)
    else:
        complain("\n".join(errors))
        print(f"{len(rows)} file{'s' * (len(rows) != 1)} checked, {len(errors)} with errors")
    return 2 if errors else 0


def _files_in(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return
    for name in sorted(filter(procedure_name, os.listdir(path))):
        if os.path.isfile(file := os.path.join(path, name)):
            yield file


def _problems(path: str, defaults: Defaults) -> str | None:
    try:
        try:
            load_procedure(path, read_source(path), defaults)
        except LoadError:
            if not _is_settings(path):
                raise
            load_settings(path)
    except Refused as error:
        return str(error)
    return None


def _is_settings(path: str) -> bool:
    if os.path.basename(path) in ("checkerd.yaml", "checkerd.yml"):
        return True
    with suppress(LoadError, Rejected):
        document = Document(path, read_source(path))
        keys = document.keywords(document.root, None) if document.root else {}
        return "steps" not in keys and not SETTINGS_KEYS.isdisjoint(keys.keys() - {"vars"})
    return False
