"""Makes harmless values of the same shape as secret ones, so that a recording's filters and templates work."""

import re
from contextlib import suppress

from checkerd.commands.kind import Call
from checkerd.commands.output import read_output
from checkerd.engine.secrets import Secrets
from checkerd.language.failures import Failure
from checkerd.language.model import Procedure
from checkerd.language.scalars import read_boolean, read_number
from checkerd.language.values import Json, from_json, to_json
from checkerd.language.variables import Variable
from checkerd.process.secret_masking import MASK

NUMBER = 9999  # the test masks it in turn, so it must be one that its messages seldom hold
_LINE = re.compile(r"[^\r\n]+")
_WORD = re.compile(r"[^\s=:,;|]+")
_PLAIN_NAME = re.compile(r"[A-Za-z_-]{1,30}")


class Placeholders:
    def __init__(self, procedure: Procedure, secrets: Secrets) -> None:
        self._source = procedure.source.decode(errors="replace")
        self._secrets = secrets
        self._secret_texts = Secrets(line for line in secrets.lines if read_number(line) is None)

    def for_variable(self, variable: Variable, value: Json) -> Json:
        if variable.choices:
            return [variable.choices[0]] * len(value) if variable.type.kind == "array" else variable.choices[0]
        return self.for_value(value)

    def for_output(self, call: Call, stdout: str) -> str:
        if call.output == "yaml":
            with suppress(Failure):
                stdout = to_json(read_output(stdout.encode(), "yaml"))
        return self._for_text(stdout, call.marker)

    def for_value(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {self._for_key(key, n): self.for_value(item) for n, (key, item) in enumerate(value.items(), 1)}
        if isinstance(value, list):
            return list(map(self.for_value, value))
        if isinstance(value, str):
            return self._for_text(value)
        return None if value is None else False if isinstance(value, bool) else NUMBER

    def _for_key(self, key: str, number: int) -> str:
        """Returns the key if it is plainly a name, and otherwise a placeholder: a table may have tokens as keys."""
        is_a_name = _PLAIN_NAME.fullmatch(key) or key in self._source
        return key if is_a_name and self._secrets.mask(key) == key else f"{MASK}{number}"

    def _for_text(self, text: str, marker: str | None = None) -> str:
        with suppress(ValueError):
            return to_json(self.for_value(from_json(text)))
        if _LINE.fullmatch(text):
            return self._for_line(text)
        return _LINE.sub(
            lambda line: self._secrets.mask(line[0]) if line[0].strip() == marker else self._for_text(line[0]), text
        )

    def _for_line(self, line: str) -> str:
        """Keeps blanks and separators only around a known secret, since otherwise they may be a part of one."""
        if self._secrets.mask(line) == line:
            return _for_word(line.strip())
        return _WORD.sub(lambda word: _for_word(word[0]), self._secret_texts.mask(line))


def _for_word(word: str) -> str:
    if read_number(word) is not None:
        return str(NUMBER)
    return "false" if read_boolean(word) is not None else word and MASK
