"""Writes a command's `log` lines."""

from collections.abc import Callable, Collection

from checkerd.engine.plan import Plan
from checkerd.engine.results import check_unpackings
from checkerd.language.expressions.scope import Scope
from checkerd.language.expressions.template import Template, unpackings_of, variables_read
from checkerd.language.model import Log
from checkerd.language.values import Json


class LogMessages:
    """Writes an unpacked message of an unpacked command around each call, and any other around them all."""

    __slots__ = ("_after_each", "_before_each", "_log", "_scope", "_write")

    def __init__(
        self, log: Log, plan: Plan | None, parsed: Collection[str], scope: Scope, write: Callable[[str], None]
    ) -> None:
        self._log = log
        self._scope = scope
        self._write = write
        self._before_each = self._after_each = None
        if plan and plan.is_unpacked:
            self._before_each = plan.elements_of(log.before, scope)
            if not _needs_whole_result(log.after, parsed):
                self._after_each = plan.elements_of(log.after, scope)
        elif log.after:
            check_unpackings(unpackings_of([log.after]), parsed, scope)

    def before(self) -> None:
        if self._before_each is None:
            self._write_all(self._log.before)

    def before_call(self, index: int) -> None:
        if self._log.before and self._before_each:
            self._write(self._log.before.text(self._before_each[index]))

    def after_call(self, index: int, result: Json) -> None:
        if self._log.after and self._after_each:
            self._write(self._log.after.text(self._after_each[index].having({"@result": result})))

    def after(self) -> None:
        if self._after_each is None:
            self._write_all(self._log.after)

    def _write_all(self, message: Template | None) -> None:
        if message:
            for scope in self._scope.unpack(unpackings_of([message])):
                self._write(message.text(scope))


def _needs_whole_result(message: Template | None, parsed: Collection[str]) -> bool:
    unpacks_result = any("@result" in unpacking.reads for unpacking in unpackings_of([message]))
    return unpacks_result or not variables_read([message]).isdisjoint(parsed)
