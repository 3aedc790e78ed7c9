"""Reads text as a number, a boolean, a duration or a size."""

import math
import re

_INTEGER = re.compile(r"[-+]?[0-9]{1,300}")
_DECIMAL = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION_PART = r"([0-9]+(?:\.[0-9]+)?|\.[0-9]+)\s*(ms|[smhdw])\s*"
_LONGEST_DURATION = 100 * 365 * 86400
NUMBER_PATTERN = _DECIMAL.pattern
BOOLEAN_PATTERN = "|".join(_BOOLEANS)
DURATION_PATTERN = f"(?:{_DURATION_PART})+"
DURATION_RANGE_PATTERN = r"(?:{0})(?:\s*-\s*(?:{0}))?".format(f"{NUMBER_PATTERN}|{DURATION_PATTERN}")
SIZE_PATTERN = r"([0-9]{1,18}(?:\.[0-9]+)?)\s*(?:([kmgt])i?)?b?"


def read_number(text: str) -> int | float | None:
    text = text.strip()
    if _INTEGER.fullmatch(text):
        return int(text)
    match = _DECIMAL.fullmatch(text)
    if not match or not math.isfinite(number := float(text)):
        return None
    # 1e3 goes into a command line as 1000, which every tool reads; 1000.0 is not.
    return int(number) if match[1] and number.is_integer() and abs(number) < 2**53 else number


def read_boolean(text: str) -> bool | None:
    return _BOOLEANS.get(text.strip().lower())


def read_duration(text: str) -> float:
    """Returns the duration in seconds. Raises ValueError with advice."""
    seconds = read_number(text)
    spelling = text.strip().lower()
    if seconds is None and re.fullmatch(DURATION_PATTERN, spelling):
        seconds = sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_DURATION_PART, spelling))
    if seconds is None or not 0 <= seconds <= _LONGEST_DURATION:
        raise ValueError(f"'{text}' is not a duration; write seconds as a number, or 500ms, 90s, 5m, 1h30m, 2d")
    return float(seconds)


def read_duration_range(text: str) -> tuple[float, float]:
    """Returns the seconds at both ends of `1m-5m`; one duration means from zero. Raises ValueError with advice."""
    low, dash, high = text.partition("-")
    try:
        least, most = (read_duration(low), read_duration(high)) if dash else (0.0, read_duration(text))
    except ValueError:
        raise ValueError(f"'{text}' is not a range of time; write 0-300, 1m-5m, or one duration") from None
    if least > most:
        raise ValueError(f"the range '{text}' runs backwards; write {high.strip()}-{low.strip()}")
    return least, most


def read_size(text: str) -> int:
    """Returns the size in bytes, with every unit a power of 1024. Raises ValueError with advice."""
    match = re.fullmatch(SIZE_PATTERN, text.strip().lower())
    if not match:
        raise ValueError(f"'{text}' is not a size; write bytes as a number, or 512KiB, 100MiB, 1GiB")
    return int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))
