"""Finds secrets in text, also where some of their characters are quoted, or have colour codes between them."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from checkerd.process.invisible_characters import views_of
from checkerd.process.stream_replace import StreamReplacer

MASK = "***"
_NEVER_QUOTED = re.compile("[A-Za-z0-9]+")
_PIECE = re.compile(r"([A-Za-z0-9]+)|(\\+)|([ \t]+)|(.)", re.DOTALL)
_LONGEST_QUOTING = 40  # of one character, in bytes
_LONGEST_UNFINISHED = 16  # of something unseen at the end of a read, before it can be recognised
_MOST_UNSEEN = 1 << 16  # bytes within one secret
_COLOUR = re.compile(rb"\x1b\[[0-9;:]*m")
_ESCAPE = r"\\{1,8}"  # doubled by each level of quoting
_OWN_SPELLINGS = {
    " ": [r"\+"],
    "'": ["'\"'\"'", r"'\\''"],
    '"': ["&quot;"],
    "&": ["&amp;"],
    "<": ["&lt;"],
    ">": ["&gt;"],
    "\t": [f"{_ESCAPE}t"],
    "\b": [f"{_ESCAPE}b"],
    "\f": [f"{_ESCAPE}f"],
}


def secret_lines(text: str) -> list[str]:
    """Returns the lines of a secret, which are masked one by one. Those of punctuation alone are left out."""
    lines = [line.strip() for line in re.split("[\r\n]", text) if line.strip()]
    return [line for line in lines if any(map(str.isalnum, line))] or lines


class Masker:
    """Masks these secrets, each of which is a single line."""

    def __init__(self, secrets: Iterable[str]) -> None:
        # The longest first, since one may start with another.
        self._anchors = {
            secret: max(_NEVER_QUOTED.findall(secret), key=len, default="").encode()
            for secret in sorted(secrets, key=len, reverse=True)
        }
        self.longest = max(
            (len(secret) + _LONGEST_QUOTING * len(_encoded(_NEVER_QUOTED.sub("", secret))) for secret in self._anchors),
            default=0,
        )

    def mask(self, text: str) -> str:
        if not self.may_be_in(data := _encoded(text)):
            return text
        return self.stream_masker().feed(data, is_last=True).decode(errors="surrogatepass")

    def found_in(self, text: str) -> list[str]:
        texts = [view.data for view in views_of(_encoded(text))]
        return [
            secret
            for secret, anchor in self._anchors.items()
            if any(anchor in data and _any_of(secret).search(data) for data in texts)
        ]

    def stream_masker(self) -> StreamReplacer:
        return _StreamMasker(self)

    def may_be_in(self, data: bytes) -> bool:
        # Most output lacks some letter of a secret, and so needs no closer look.
        return any(all(map(data.__contains__, anchor)) for anchor in self._anchors.values())

    def pattern_for(self, data: bytes) -> re.Pattern[bytes] | None:
        # A plain search for the part that no quoting changes is many times faster than the pattern.
        likely = [secret for secret, anchor in self._anchors.items() if anchor in data]
        return _any_of(*likely) if likely else None


class _StreamMasker(StreamReplacer):
    """Searches every view of the data, so that nothing that removes what is unseen can put a secret together."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._longest = masker.longest + _LONGEST_UNFINISHED

    def _settled(self, data: bytes) -> int:
        reach = self._longest + _MOST_UNSEEN
        start = max(data.rfind(b"\n", -reach) + 1, len(data) - reach)
        return start + min(view.origins([max(len(view.data) - self._longest, 0)])[0] for view in views_of(data[start:]))

    def _matches(self, data: bytes) -> Iterator[tuple[int, int, bytes]]:
        spans: list[tuple[int, int]] = []
        for view in views_of(data) if self._masker.may_be_in(data) else ():
            if pattern := self._masker.pattern_for(view.data):
                matches = pattern.finditer(view.data)
                edges = view.origins([edge for match in matches for edge in (match.start(), match.end() - 1)])
                spans += zip(edges[::2], edges[1::2], strict=True)
        for start, last in _joined(spans):
            # Its colour codes stay, or a colour that ends within it would run on.
            yield start, last + 1, b"".join([MASK.encode(), *_COLOUR.findall(data, start, last + 1)])


def _joined(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Returns the first and last positions in order, with those that overlap made one."""
    joined: list[tuple[int, int]] = []
    for first, last in sorted(spans):
        if joined and first <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(last, joined[-1][1])
        else:
            joined.append((first, last))
    return joined


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


@lru_cache(maxsize=64)
def _any_of(*secrets: str) -> re.Pattern[bytes]:
    return re.compile("|".join(_PIECE.sub(_spellings, secret) for secret in secrets).encode(errors="surrogatepass"))


def _spellings(piece: re.Match[str]) -> str:
    plain, backslashes, spaces, character = piece.groups()
    if plain:
        return plain
    if backslashes:
        return rf"(?:\\|%(?:25)?5[cC]){{{len(backslashes)},{8 * len(backslashes)}}}"
    if spaces:
        # Any white space, since a message that is put on one line has one space for each run of it.
        return rf"(?:\s{{1,{_LONGEST_QUOTING}}}|{''.join(map(_spellings_of, spaces))})"
    return _spellings_of(character)


def _spellings_of(character: str) -> str:
    is_raw_byte = "\udc80" <= character <= "\udcff"
    encoded = character.encode(errors="surrogateescape") if is_raw_byte else _encoded(character)
    units = re.findall("....", character.encode("utf-16-be", "surrogatepass").hex())
    by_code = (
        "".join(f"%(?:25)?{byte:02x}" for byte in encoded),
        f"&#(?:0{{0,3}}{ord(character)}|x0{{0,3}}{ord(character):x});",
        "".join(f"{_ESCAPE}u{unit}" for unit in units),
        "".join(f"{_ESCAPE}(?:x{byte:02x}|{byte:03o})" for byte in encoded),
    )
    literal = re.escape(character)
    spellings = [*_OWN_SPELLINGS.get(character, ()), f"(?i:{'|'.join(by_code)})", literal, _ESCAPE + literal]
    if is_raw_byte:
        spellings += rf"\x{encoded.hex()}", "\ufffd"
    elif not character.isascii():
        spellings.append(encoded.decode("latin-1"))  # from a web server that names the wrong charset
    return f"(?:{'|'.join(spellings)})"
