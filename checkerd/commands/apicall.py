"""Finds the program that an `apicall` names."""

from checkerd.config.settings import Settings


def built_in_words(words: list[str], settings: Settings) -> list[str] | None:
    """The arguments for `checker`, if the call is to a built-in."""
    if words[0] in settings.plugins:
        return None
    return {"checker": words[1:], "scheduler": words}.get(words[0])


def program_words(words: list[str], settings: Settings) -> list[str]:
    if words[0] in settings.plugins:
        return [*settings.plugins[words[0]], *words[1:]]
    return words if "/" in words[0] else [*settings.default_plugin, *words]
