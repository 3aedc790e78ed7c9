"""Names a call as a test does, and matches text in which `*` stands for anything."""

from checkerd.commands.kind import Call


def line_of(call: Call) -> str:
    line = one_line(call.kind.line(call))
    return f"ssh {ssh_target(call.ssh)} {line}" if call.ssh else line


def ssh_target(ssh: tuple[str, int | None]) -> str:
    destination, port = ssh
    return f"{destination}:{port}" if port else destination


def one_line(text: str) -> str:
    return " ".join(text.split())


def matches(pattern: str, text: str) -> bool:
    first, *others = pattern.split("*")
    if not others or not text.startswith(first):
        return text == pattern
    position = len(first)
    for piece in others[:-1]:
        if (found := text.find(piece, position)) < 0:
            return False
        position = found + len(piece)
    return text[position:].endswith(others[-1])
