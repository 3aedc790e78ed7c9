"""Loads the procedures folder once, behind the daemon's own guards but without its database."""

import os

from checkerd.base.errors import Refused
from checkerd.config.settings import Settings
from checkerd.folder.trusted_files import BeingWritten, read_whole, refuse_if_replaceable
from checkerd.language.loader import load_procedure, procedure_name
from checkerd.runner.procedure_catalog import CatalogEntry
from checkerd.tools.doctor.accounts import is_hidden


def load_folder(settings: Settings) -> dict[str, CatalogEntry]:
    """Raises OSError."""
    entries: dict[str, CatalogEntry] = {}
    folder = settings.places.procedures_dir
    for file_name in sorted(os.listdir(folder)):
        path = f"{folder}/{file_name}"
        if not (name := procedure_name(file_name)) or not (os.path.isfile(path) or is_hidden(path)):
            continue
        if twin := entries.get(name):
            entries[name] = CatalogEntry(
                name, path, None, f"{twin.path}: {file_name} has the same name; keep one of them"
            )
        else:
            entries[name] = _load(name, path, settings)
    return entries


def _load(name: str, path: str, settings: Settings) -> CatalogEntry:
    try:
        if os.path.islink(path):
            refuse_if_replaceable(path)
        return CatalogEntry(name, path, load_procedure(path, read_whole(path), settings.defaults), None)
    except BeingWritten:
        return CatalogEntry(name, path, None, None)
    except OSError as error:
        return CatalogEntry(name, path, None, f"{path}: cannot read it: {error.strerror}")
    except Refused as error:
        return CatalogEntry(name, path, None, str(error))
