"""Runs `shell` text."""


def shell_words(text: str) -> list[str]:
    return ["bash", "-euo", "pipefail", "-c", "--", text]
