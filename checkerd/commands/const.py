"""Defines `const`, which gives a value as its result."""

from checkerd.commands.kind import Call, Immediate
from checkerd.language.values import Json, to_json


class Const(Immediate):
    is_constant = True

    def line(self, call: Call) -> str:
        return f"const {to_json(call.arguments)}"

    def result(self, call: Call) -> Json:
        return call.arguments
