"""Decides what may be shown of the stderr of a command that fetches a secret, which the mask does not know yet."""

import re
from urllib.parse import unquote

from checkerd.process.printable_output import plain_text
from checkerd.process.secret_masking import MASK

WITHHELD = "[checkerd: stderr is left out, since this command fetches a secret]"
_MOST_KEPT = 1 << 20
_MOST_SHOWN = 2000
_SHORTEST_PART = 4  # of stdout, that is masked where it stands alone
_SHORTEST_OVERLAP = 6  # with stdout, that is masked inside other text
_WORD = re.compile(r"[^\W_]+")
_LIKE_A_KEY = re.compile(r"[A-Za-z0-9]{20}|(?=[A-Za-z]*[0-9])(?=[0-9]*[A-Za-z])[A-Za-z0-9]{8}")
# What `set -x` prints. A quoted word may go on over several lines.
_SHELL_WORDS = r"""(?:\$'(?:[^'\\]|\\.)*'|'[^']*'|\\.|[^\n])*"""
_TRACE = re.compile(rf"^(\++ )([\w./-]*(?:\+?=| |$))?({_SHELL_WORDS})", re.MULTILINE)
_DECLARING = ("export ", "local ", "declare ", "readonly ")


class SecretFetchStderr:
    """Holds both streams back in memory until the command has ended."""

    def __init__(self, *, is_request: bool) -> None:
        self._is_request = is_request
        self._stdout, self._stderr = bytearray(), bytearray()

    def take_stdout(self, data: bytes) -> None:
        if len(self._stdout) <= _MOST_KEPT:
            self._stdout += data

    def take_stderr(self, data: bytes) -> None:
        self._stderr += data
        del self._stderr[:-_MOST_KEPT]

    def shown_stderr(self, *, has_failed: bool) -> str:
        """Returns only a note after a success. After a failure, returns the end with all that may be secret masked."""
        if not self._stderr.strip():
            return ""
        if not has_failed or len(self._stdout) > _MOST_KEPT:
            return WITHHELD
        stdout, stderr = (plain_text(data.decode(errors="replace")) for data in (self._stdout, self._stderr))
        assigned = [
            value for _, name, value in _TRACE.findall(stderr) if name.endswith("=") or name in _DECLARING or not name
        ]
        suspect = "\n".join([stdout, *assigned])
        words = set(_WORD.findall(suspect))
        untraced = _TRACE.sub(lambda line: f"{line[1]}{line[2] or ''}{MASK if line[3] else ''}", stderr).strip()
        if len(untraced) > _MOST_SHOWN:
            untraced = re.sub(r"^\S*", "…", untraced[-_MOST_SHOWN:])  # half a word might not be recognised
        return re.sub(r"\S+", lambda found: self._masked(found[0], suspect, words), untraced)

    def _masked(self, text: str, suspect: str, suspect_words: set[str]) -> str:
        if self._is_request and len(text) == 3 and text.isdecimal():  # the status, which the body often repeats
            return text
        for form in {text, unquote(text), text.replace("\\", "")}:
            words = _WORD.findall(form)
            parts = [part for part in (form, *words) if len(part) >= _SHORTEST_PART]
            parts += [form[start : start + _SHORTEST_OVERLAP] for start in range(len(form) - _SHORTEST_OVERLAP + 1)]
            if _LIKE_A_KEY.search(form) or suspect_words.intersection(words) or any(map(suspect.__contains__, parts)):
                return MASK
        return text
