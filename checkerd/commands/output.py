"""Reads a command's stdout as its result."""

import re
from contextlib import suppress

from checkerd.language.failures import ErrorType, Failure
from checkerd.language.model import OutputFormat
from checkerd.language.raw_bytes import from_bytes
from checkerd.language.values import MAX_VALUES, Json, TooManyValues, brief, from_json, refuse_too_many_values
from checkerd.language.yaml_file.document import Document, LoadError

_STARTS_LIKE_JSON = re.compile(r"\s*[{[]")


def read_output(data: bytes, form: OutputFormat | None) -> Json:
    text = from_bytes(data).removeprefix("\ufeff")
    try:
        return _parse(text, form)
    except TooManyValues as error:
        advice = "have the command print less, or set 'output: text'"
        raise Failure(ErrorType.PARSE, f"cannot use the output: {error}; {advice}") from None
    except (ValueError, LoadError) as error:
        raise Failure(ErrorType.PARSE, f"the output {brief(text)} is not {form}: {error}") from None


def _parse(text: str, form: OutputFormat | None) -> Json:
    match form:
        case "json":
            return from_json(text)
        case "jsonl":
            refuse_too_many_values(text)
            return [from_json(line) for line in _lines(text) if line.strip()]
        case "yaml":
            return _from_yaml(text)
        case "lines":
            return _lines(text)
        case None if _STARTS_LIKE_JSON.match(text):
            refuse_too_many_values(text)
            with suppress(ValueError):
                return from_json(text)
    return text.rstrip("\r\n")


def _lines(text: str) -> list[str]:
    text = text.rstrip("\r\n")
    if text.count("\n") >= MAX_VALUES:
        raise TooManyValues
    return text.replace("\r\n", "\n").split("\n") if text else []


def _from_yaml(text: str) -> Json:
    document = Document("line", text.encode())
    with document.raising_problems():
        return document.root and document.data(document.root)
