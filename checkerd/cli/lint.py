"""Carries out `checker lint`."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import TypedDict

from checkerd.api.options import Request
from checkerd.base.errors import Refused
from checkerd.cli.terminal import complain, print_json
from checkerd.config.settings import SETTINGS_KEYS, Settings, SettingsReader, load_settings, read_settings
from checkerd.language.loader import procedure_name
from checkerd.language.yaml_file.document import Document, LoadError, Rejected, read_source
from checkerd.tools.authoring.warnings import procedure_warnings, settings_warnings
from checkerd.tools.testing.cases import is_test_file, load_tests


class _Row(TypedDict):
    path: str
    error: str | None
    warnings: list[str]


def lint(request: Request, paths: tuple[str, ...], strict: bool) -> int:
    files = [file for path in paths for file in _files_in(path)]
    try:
        settings = load_settings(request.config)
    except Refused:
        if not any(map(_is_settings, files)):
            raise
        settings = read_settings(SettingsReader("", b""))
    rows = [_check(file, settings) for file in files]
    broken, warned = sum(bool(row["error"]) for row in rows), sum(bool(row["warnings"]) for row in rows)
    if request.as_json:
        print_json(rows)
    else:
        # A test file repeats the errors of its procedure.
        complain("\n".join(dict.fromkeys(text for row in rows for text in (row["error"], *row["warnings"]) if text)))
        summary = f"{len(rows)} file{'s' * (len(rows) != 1)} checked, {broken} with errors"
        print(f"{summary}, {warned} with warnings" if warned else summary)
    return 2 if broken else 1 if warned and strict else 0


def _files_in(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return
    for name in sorted(os.listdir(path)):
        if (procedure_name(name) or is_test_file(name)) and os.path.isfile(file := os.path.join(path, name)):
            yield file


def _check(path: str, settings: Settings) -> _Row:
    try:
        return _Row(path=path, error=None, warnings=_warnings(path, settings))
    except Refused as error:
        return _Row(path=path, error=str(error), warnings=[])


def _warnings(path: str, settings: Settings) -> list[str]:
    """Returns the warnings for a file of any kind, or raises Refused if it does not load."""
    source = read_source(path)
    if is_test_file(path):
        load_tests(path, source, settings.defaults)
        return []
    try:
        return procedure_warnings(path, source, settings)
    except LoadError:
        if not _is_settings(path):
            raise
        return settings_warnings(path, source)


def _is_settings(path: str) -> bool:
    if os.path.basename(path) in ("checkerd.yaml", "checkerd.yml"):
        return True
    with suppress(LoadError, Rejected):
        document = Document(path, read_source(path))
        keys = document.keywords(document.root)
        return "steps" not in keys and not SETTINGS_KEYS.isdisjoint(keys.keys() - {"vars"})
    return False
