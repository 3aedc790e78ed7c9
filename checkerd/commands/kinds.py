"""Finds the definition of a kind of command. mypy reports a kind that is missing here."""

from checkerd.commands.apicall import Apicall
from checkerd.commands.const import Const
from checkerd.commands.http import Http
from checkerd.commands.kind import CommandKind
from checkerd.commands.metric import Metric
from checkerd.commands.shell import Shell
from checkerd.commands.sleep import Sleep
from checkerd.language.model import Kind


def definition_of(kind: Kind) -> CommandKind:
    match kind:
        case Kind.APICALL:
            return Apicall()
        case Kind.SHELL:
            return Shell()
        case Kind.HTTP:
            return Http()
        case Kind.CONST:
            return Const()
        case Kind.SLEEP:
            return Sleep()
        case Kind.METRIC:
            return Metric()
