"""Carries bytes that are not UTF-8 through values, so that the next command gets them unchanged.

A value holds each such byte as a private-use character, since JSON cannot hold Python's lone surrogates.
"""

import re

_AS_CHARACTERS = {0xDC00 + byte: 0x10DC00 + byte for byte in range(0x80, 0x100)}
_AS_SURROGATES = {character: surrogate for surrogate, character in _AS_CHARACTERS.items()}
_SURROGATES = re.compile("[\udc80-\udcff]+")
_CHARACTERS = re.compile("[\U0010dc80-\U0010dcff]+")
_START_OF_A_CHARACTER = b"\xf4\x8d"


def from_bytes(data: bytes) -> str:
    """Returns text that `to_bytes` turns into the same bytes."""
    if _START_OF_A_CHARACTER not in data:
        try:
            return data.decode()
        except UnicodeDecodeError:
            pass
    # Those private-use characters themselves are held byte by byte, or they would come back as one byte.
    text = _CHARACTERS.sub(
        lambda found: found[0].encode().decode("ascii", "surrogateescape"), data.decode(errors="surrogateescape")
    )
    return from_surrogates(text)


def to_bytes(text: str) -> bytes:
    return to_surrogates(text).encode(errors="surrogateescape")


def from_surrogates(text: str) -> str:
    """Turns text as the `os` module gives it into a value."""
    return text.translate(_AS_CHARACTERS) if _SURROGATES.search(text) else text


def to_surrogates(text: str) -> str:
    """Turns a value into text as the `os` module takes it."""
    return text if text.isascii() or not _CHARACTERS.search(text) else text.translate(_AS_SURROGATES)
