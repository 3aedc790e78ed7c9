"""Reads the Zabbix agent's config as the agent does. The library takes it for an INI file."""

import glob
import os

_DEEPEST_INCLUDE = 10


def read_config(path: str, depth: int = 0) -> dict[str, str]:
    """Returns the settings, with those of included files. Raises OSError or ValueError."""
    if depth > _DEEPEST_INCLUDE:
        raise ValueError(f"{path} includes itself")
    settings: dict[str, str] = {}
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        lines = [text for line in file if (text := line.strip()) and not text.startswith("#")]
    for line in lines:
        key, equals, value = map(str.strip, line.partition("="))
        if not equals:
            raise ValueError(f"{path} has a line that is not Key=value")
        if key == "Include":
            for included in _files_of(os.path.join(os.path.dirname(path), value)):
                settings |= read_config(included, depth + 1)
        else:
            settings[key] = value
    return settings


def wants_tls(settings: dict[str, str]) -> bool:
    return settings.get("TLSConnect", "unencrypted") != "unencrypted"


def _files_of(include: str) -> list[str]:
    pattern = f"{include}/*" if os.path.isdir(include) else include
    return sorted(filter(os.path.isfile, glob.glob(pattern))) if "*" in pattern else [include]
