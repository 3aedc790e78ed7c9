"""Replaces files in the textfile collector's folder."""

import os


def replace_files(folder: str, files: dict[str, bytes]) -> None:
    temporary = {name: f"{folder}/.{name}.{os.urandom(4).hex()}" for name in files}
    try:
        for name, text in files.items():
            # Exclusively: the collector's user may own the folder, and root must not write through a link put there.
            with open(temporary[name], "xb") as file:
                os.fchmod(file.fileno(), 0o644)
                file.write(text)
        # All at once, since after a restart a series may move from one page to another.
        for name in files:
            os.rename(temporary.pop(name), f"{folder}/{name}")
    finally:
        for path in filter(os.path.lexists, temporary.values()):
            os.unlink(path)
