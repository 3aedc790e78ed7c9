"""Undoes the encodings of an answer's body. HTTP libraries take a compressed body that was cut off for a whole one."""

import codecs
import re
import zlib
from collections.abc import Iterator
from itertools import chain

_PIECE = 1 << 20
_GZIP, _ZLIB, _BARE_DEFLATE = 31, 15, -15
_PARAMETER = re.compile(r';\s*([^\s;=]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s;,]*))')


class UnreadableBody(Exception):
    """Says what is wrong with the body."""


def decoded(pieces: Iterator[bytes], content_encoding: str, content_type: str) -> Iterator[bytes]:
    """Yields the body uncompressed, and in UTF-8 if it names another charset. Raises UnreadableBody."""
    for coding in reversed(content_encoding.lower().replace(",", " ").split()):
        if coding in ("gzip", "x-gzip", "deflate"):
            pieces = _uncompressed(pieces, coding)
        elif coding not in ("identity", "none", "utf-8", "utf8"):  # some servers put the charset here
            raise UnreadableBody(f"the answer has the Content-Encoding {coding}; only gzip and deflate can be read")
    parameters = {name.lower(): quoted or bare for name, quoted, bare in _PARAMETER.findall(content_type)}
    charset = parameters.get("charset", "").strip("'").lower()
    return pieces if charset in ("", "utf-8", "utf8", "binary") else _in_utf8(pieces, charset)


def _uncompressed(pieces: Iterator[bytes], coding: str) -> Iterator[bytes]:
    start, pieces = _peek(pieces, 2)
    # Some servers leave zlib's header off a deflate body.
    has_header = len(start) > 1 and start[0] & 15 == 8 and int.from_bytes(start[:2]) % 31 == 0
    form = _GZIP if coding != "deflate" else _ZLIB if has_header else _BARE_DEFLATE
    stream = zlib.decompressobj(form)
    try:
        for data in pieces:
            while data := data.lstrip(b"\0") if stream.eof else data:
                if stream.eof:  # gzip may have several members, and padding
                    stream = zlib.decompressobj(form)
                yield stream.decompress(data, _PIECE)
                data = stream.unused_data if stream.eof else stream.unconsumed_tail
        yield stream.flush()
    except zlib.error as error:
        raise UnreadableBody(f"the answer's {coding} data is damaged: {error}") from None
    if not stream.eof:
        raise UnreadableBody(f"the answer's {coding} data was cut off")


def _in_utf8(pieces: Iterator[bytes], charset: str) -> Iterator[bytes]:
    start, pieces = _peek(pieces, 4)
    try:
        "".encode(charset)  # refuses a codec that is not for text, such as zlib
        name, errors, problem = codecs.lookup(charset).name, "surrogateescape", "is not written in its charset"
    except (LookupError, ValueError):
        name, errors, problem = "utf-8", "strict", "is not UTF-8, and has an unknown charset"
    if name in ("utf-16", "utf-32") and not start.startswith((codecs.BOM_LE, codecs.BOM_BE, codecs.BOM_UTF32_BE)):
        name += "-le" if start[1:2] == b"\0" != start[:1] else "-be"
    try:
        for text in codecs.iterdecode(pieces, name, errors):
            yield text.encode(errors="surrogateescape")
    except UnicodeError:
        raise UnreadableBody(f"the answer {problem}, {charset}") from None


def _peek(pieces: Iterator[bytes], size: int) -> tuple[bytes, Iterator[bytes]]:
    """Returns at least that many of the first bytes, if there are so many, and all the pieces again."""
    start = b""
    while len(start) < size and (piece := next(pieces, None)) is not None:
        start += piece
    return start, chain([start], pieces)
