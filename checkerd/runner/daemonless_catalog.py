"""Finds procedures where there is no daemon: beside the file being run, then in the procedures folder."""

import os

from checkerd.base.errors import Refused
from checkerd.config.settings import Settings
from checkerd.language.loader import SUFFIXES, load_procedure
from checkerd.language.model import Procedure
from checkerd.language.yaml_file.document import read_source
from checkerd.runner.procedure_catalog import CatalogEntry


class DaemonlessCatalog:
    def __init__(self, main: Procedure, settings: Settings) -> None:
        self._folders = (os.path.dirname(os.path.abspath(main.path)), settings.places.procedures_dir)
        self._settings = settings
        self.entries = {main.name: CatalogEntry(main.name, main.path, main, None)}

    def find(self, name: str) -> CatalogEntry:
        if name not in self.entries:
            paths = [f"{folder}/{name}{suffix}" for folder in self._folders for suffix in SUFFIXES]
            if "/" in name or not (path := next(filter(os.path.isfile, paths), None)):
                raise Refused(f"unknown procedure '{name}'; it is in neither {' nor '.join(self._folders)}")
            procedure = load_procedure(path, read_source(path), self._settings.defaults)
            self.entries[name] = CatalogEntry(name, path, procedure, None)
        return self.entries[name]

    def has(self, name: str) -> bool:
        return name in self.entries

    def warning(self, name: str) -> None:
        return None
