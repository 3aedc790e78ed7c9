"""Says where pip, pipx or uv put the package, and where its files go on the host."""

import sysconfig
from pathlib import Path
from typing import NamedTuple

from checkerd.config.places import SYSTEM_CONFIG, SYSTEM_PLACES

SCRIPTS = Path(sysconfig.get_path("scripts"))
# The source tree's etc, systemd and wrapper; see data-files in pyproject.toml.
SHIPPED = Path(sysconfig.get_path("data"), "share/checkerd-dist")
PYTHON_PROGRAMS = ("checker", "checkerd", "checker-wrap")
PROGRAMS = (*PYTHON_PROGRAMS, "checker-wrap.sh")

WEB_USER = "checkerd-web"
WEB_STATE = Path("/var/lib/checkerd-web")
CONFIG = Path(SYSTEM_CONFIG)
PROCEDURES = Path(SYSTEM_PLACES.procedures_dir)

SERVICES = ("checkerd.service", "checkerd-web.service")
# Whatever the prefix, since systemd looks in few places.
UNIT_FOLDER = Path("/usr/local/lib/systemd")
UNITS = {
    UNIT_FOLDER / "system/checkerd.service": SHIPPED / "systemd/checkerd.service",
    UNIT_FOLDER / "system/checkerd-web.service": SHIPPED / "systemd/checkerd-web.service",
    UNIT_FOLDER / "system/checkerd-run@.service": SHIPPED / "systemd/checkerd-run@.service",
    UNIT_FOLDER / "user/checkerd.service": SHIPPED / "systemd/user/checkerd.service",
    UNIT_FOLDER / "user/checkerd-run@.service": SHIPPED / "systemd/checkerd-run@.service",
}


class Prefix(NamedTuple):
    path: Path

    @property
    def links(self) -> dict[Path, Path]:
        """Returns each link's target. There are none to make if the package was installed in this very prefix."""
        folder = self.path / "bin"
        return {} if folder.resolve() == SCRIPTS.resolve() else {folder / name: SCRIPTS / name for name in PROGRAMS}

    @property
    def examples(self) -> Path:
        return self.path / "share/checkerd"

    @property
    def completions(self) -> dict[str, Path]:
        return {
            "bash": self.path / "share/bash-completion/completions/checker",
            "zsh": self.path / "share/zsh/site-functions/_checker",
            # Under /etc, since fish does not always look in /usr/local.
            "fish": Path("/etc/fish/completions/checker.fish"),
        }
