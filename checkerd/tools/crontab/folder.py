"""Puts the procedures in a folder: all or none, over no file, and no job a second time."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import NamedTuple

from checkerd.language.loader import Defaults, load_procedure, procedure_name
from checkerd.language.yaml_file.document import LoadError, read_source
from checkerd.tools.crontab.jobs import CronJob
from checkerd.tools.crontab.names import name_for
from checkerd.tools.crontab.procedure import FINGERPRINT_KEY, procedure_text
from checkerd.tools.crontab.report import ImportReport

_FINGERPRINT = re.compile(rf"""^{FINGERPRINT_KEY}: *["']?([0-9a-f]+)""".encode(), re.MULTILINE)


class Import(NamedTuple):
    job: CronJob
    path: Path
    content: bytes | None  # None if an earlier import wrote it


def plan_imports(jobs: Sequence[CronJob], folder: Path, defaults: Defaults, report: ImportReport) -> list[Import]:
    files = sorted(folder.iterdir()) if folder.exists() else []
    present = {name: file for file in files if (name := procedure_name(file.name))}
    by_fingerprint = _imported_earlier(present.values())
    earlier = [found.pop(0) if (found := by_fingerprint[job.fingerprint]) else None for job in jobs]
    taken = {path.stem for path in earlier if path}
    suffixes: defaultdict[str, count[int]] = defaultdict(lambda: count(2))
    imports = []
    for job, path in zip(jobs, earlier, strict=True):
        if path:
            imports.append(Import(job, path, None))
            continue
        name = wanted = name_for(job)
        while name in taken:
            name = f"{wanted}-{next(suffixes[wanted])}"
        taken.add(name)
        if name in present:
            # Under a free name, a job that was edited in the crontab would run in both versions.
            advice = "remove that file if it is a version of this job, and otherwise rename it"
            report.problems.append(f"{job.place}: {present[name]} exists and was not made from this line; {advice}")
        else:
            path, content = folder / f"{name}.yaml", procedure_text(job).encode()
            try:
                load_procedure(path.name, content, defaults)
            except LoadError as error:
                report.problems.append(f"{job.place}: its procedure would not load: {error}")
            imports.append(Import(job, path, content))
    return imports


def write_imports(imports: Iterable[Import], folder: Path) -> None:
    """Writes all the new files or none. Raises OSError."""
    folder.mkdir(0o755, parents=True, exist_ok=True)
    with ExitStack() as undo:
        for _, path, content in imports:
            if content:
                # Crontabs often hold passwords.
                with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                    undo.callback(path.unlink)
                    file.write(content)
        undo.pop_all()


def _imported_earlier(files: Iterable[Path]) -> defaultdict[str, list[Path]]:
    found = defaultdict(list)
    for file in files:
        if file.is_file() and (match := _FINGERPRINT.search(read_source(str(file)))):
            found[match[1].decode()].append(file)
    return found
