"""Loads the procedures folder once, behind the daemon's own guards but without its database."""

import os
from typing import NamedTuple

from checkerd.base.errors import Refused
from checkerd.config.settings import Settings
from checkerd.folder.trusted_files import BeingWritten, read_whole, refuse_if_replaceable
from checkerd.language.loader import load_procedure, procedure_name
from checkerd.language.model import Procedure
from checkerd.tools.doctor.accounts import is_hidden


class LoadedFile(NamedTuple):
    """Holds a procedure, or why it did not load. With neither, the file is being written."""

    path: str
    procedure: Procedure | None = None
    error: str | None = None
    is_closed: bool = False  # to whoever runs the doctor


def load_folder(settings: Settings) -> dict[str, LoadedFile]:
    """Returns the files by their procedure's name. Raises OSError."""
    files: dict[str, LoadedFile] = {}
    folder = settings.places.procedures_dir
    for file_name in sorted(os.listdir(folder)):
        path = f"{folder}/{file_name}"
        if not (name := procedure_name(file_name)) or not (os.path.isfile(path) or is_hidden(path)):
            continue
        if twin := files.get(name):
            files[name] = LoadedFile(path, error=f"{twin.path}: {file_name} has the same name; keep one of them")
        else:
            files[name] = _load(path, settings)
    return files


def _load(path: str, settings: Settings) -> LoadedFile:
    try:
        if os.path.islink(path):
            refuse_if_replaceable(path)
        return LoadedFile(path, load_procedure(path, read_whole(path), settings.defaults))
    except BeingWritten:
        return LoadedFile(path)
    except OSError as error:
        problem = f"{path}: cannot read it: {error.strerror}"
        return LoadedFile(path, error=problem, is_closed=isinstance(error, PermissionError))
    except Refused as error:
        return LoadedFile(path, error=str(error))
