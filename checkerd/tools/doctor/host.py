"""Finds the set-up to examine: its daemon, and the config and procedures as that daemon would read them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import msgspec

from checkerd.api.client import Client
from checkerd.api.deadline import TimeIsUp, deadline
from checkerd.api.nodes import DaemonStatus, ShowStatus
from checkerd.api.operation import Answer, Operation
from checkerd.api.procedures import ListProcedures, ProcedureRecord
from checkerd.base.errors import Refused
from checkerd.config.document import read_folders
from checkerd.config.places import (
    SYSTEM_CONFIG,
    SYSTEM_PLACES,
    Places,
    config_path,
    config_source,
    control_sockets,
    default_places,
)
from checkerd.config.settings import Settings, load_settings
from checkerd.language.model import Procedure
from checkerd.runner.node_placement import Node
from checkerd.schedule.systemd import SystemctlError, Systemd, service_in
from checkerd.tools.doctor.accounts import Account
from checkerd.tools.doctor.procedure_files import LoadedFile, load_folder
from checkerd.tools.doctor.unit import SERVICE, Unit

PATIENCE = 5.0


class Host:
    """Holds what is known of the set-up. What could not be found out is None, and its check says why."""

    def __init__(self, option: str | None) -> None:
        self.config, self._is_chosen = config_path(option)
        self.status: DaemonStatus | None = None
        self.pid: int | None = None
        self.silence: Exception | None = None  # why there is no status
        self.account = Account.with_uid(os.geteuid())
        self._ask_daemon(option)
        self.manager = Systemd(self.account.uid != 0, None)
        self.systemctl = "systemctl --user" if self.manager.is_user else "systemctl"  # as advice spells it
        self.unit: Unit | None = None
        self.unit_error: str | None = None
        try:
            self.unit = self._find_unit()
        except SystemctlError as error:
            self.unit_error = str(error)
        self.environment = self._find_environment()
        self.places: Places | None = None
        self.settings: Settings | None = None
        self.config_error: Refused | None = None
        with self.in_its_environment():
            self._read_config()

    def ask(self, operation: Operation[Answer]) -> Answer:
        """Raises Refused or TimeIsUp."""
        with deadline(PATIENCE):
            return self._client.ask(operation)

    @contextmanager
    def in_its_environment(self) -> Iterator[None]:
        """Swaps in the daemon's environment, which is the one that `from-env` means."""
        own = dict(os.environ)
        os.environ.clear()
        os.environ.update(own if self.environment is None else self.environment)
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(own)

    @cached_property
    def rows(self) -> list[ProcedureRecord]:
        return self.ask(ListProcedures()) if self.status else []

    @cached_property
    def entries(self) -> dict[str, LoadedFile] | None:
        if not self.settings:
            return None
        try:
            return load_folder(self.settings)
        except PermissionError:
            return None
        except OSError:
            return {}

    @cached_property
    def procedures_for_this_node(self) -> list[Procedure]:
        """Returns those that may run here, with those that wait for the VIP, which may come at any time."""
        if not (self.settings and self.entries):
            return []
        node, loaded = Node(self.settings), filter(None, (entry.procedure for entry in self.entries.values()))
        return [each for each in loaded if not node.objection(each.config.run_on_node, run_on_vip=False)]

    def _ask_daemon(self, option: str | None) -> None:
        try:
            with deadline(PATIENCE):
                self._client = Client(control_sockets(option))
                self.pid, uid = self._client.peer()
                self.account = Account.with_uid(uid)
                self.status = self._client.ask(ShowStatus())
        except (Refused, TimeIsUp) as error:
            self.silence = error
        if self._is_chosen:
            return
        has_own = self.account.uid != 0 and os.path.isdir(os.path.dirname(self.config))
        if self.status:
            self.config = self.status["config"]
        elif not has_own and os.path.isdir(os.path.dirname(SYSTEM_CONFIG)):
            self.config, self.account = SYSTEM_CONFIG, Account.with_uid(0)

    def _find_unit(self) -> Unit | None:
        if self.pid is None:
            return Unit.find(self.manager, SERVICE) if self.config == SYSTEM_CONFIG or not self._is_chosen else None
        name = None
        with suppress(OSError):
            name = service_in(Path(f"/proc/{self.pid}/cgroup").read_text())
        unit = Unit.find(self.manager, name or SERVICE)
        return unit if unit and unit.value("MainPID") == str(self.pid) else None

    def _find_environment(self) -> dict[str, str] | None:
        if self.pid is not None:
            with suppress(OSError):
                entries = os.fsdecode(Path(f"/proc/{self.pid}/environ").read_bytes()).split("\0")
                return {name: value for name, _, value in (entry.partition("=") for entry in entries) if name}
        if self.unit:
            return self.unit.environment()
        return dict(os.environ) if self.pid is None and self.account.is_testable else None

    def _read_config(self) -> None:
        required = self._is_chosen or os.path.lexists(self.config)
        defaults = SYSTEM_PLACES if self.account.uid == 0 else default_places()
        with suppress(Refused):
            self.places = read_folders(self.config, config_source(self.config, required), defaults)
        try:
            settings = load_settings(self.config if required else os.devnull)
        except Refused as error:
            self.config_error = error
        else:
            self.settings = msgspec.structs.replace(settings, path=self.config, places=self.places or settings.places)
