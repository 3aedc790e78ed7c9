"""Carries out `checker schema`."""

from checkerd.api.options import Request
from checkerd.cli.terminal import print_json
from checkerd.config.settings import SettingsFile
from checkerd.language.loader import ProcedureFile
from checkerd.tools.authoring.schema import file_schema
from checkerd.tools.testing.cases import TestFile


def print_schema(request: Request, kind: str) -> None:
    match kind:
        case "config":
            print_json(file_schema("The settings of checkerd.", SettingsFile, has_sources=True))
        case "test":
            print_json(file_schema("The tests of a checkerd procedure.", TestFile))
        case _:
            print_json(file_schema("A checkerd procedure.", ProcedureFile, "steps"))
