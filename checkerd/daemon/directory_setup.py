"""Makes the daemon's folders, checks that only it can change them, and claims them."""

import os

from checkerd.base.errors import Refused
from checkerd.base.file_lock import FileLock, holder_of
from checkerd.config.settings import Settings
from checkerd.folder.trusted_files import refuse_if_world_writable


def claim_folders(settings: Settings) -> None:
    """Makes the folders, and locks them until the process ends. Raises Refused if one cannot be used."""
    places = settings.places
    folders = {
        "state-dir": (places.state_dir, 0o700),
        "runtime-dir": (places.runtime_dir, 0o755),
        "log-dir": (places.log_dir, 0o755),
    }
    for key, (path, mode) in folders.items():
        try:
            os.makedirs(path, mode, exist_ok=True)
            refuse_if_world_writable(path, os.stat(path))
            if key in ("state-dir", "runtime-dir"):
                _claim(f"{path}/{key.removesuffix('-dir')}.lock", key)
        except OSError as error:
            raise Refused(f"cannot use {path}: {error.strerror}; mend it, or set '{key}' in {settings.path}") from None
    # The database holds variables and output, also in a folder that someone made beforehand with a looser mode.
    if not any(f"{other}/".startswith(f"{places.state_dir}/") for other in places if other != places.state_dir):
        os.chmod(places.state_dir, 0o700)


def _claim(path: str, key: str) -> None:
    if not FileLock.take(path, f"process {os.getpid()}"):
        problem = f"another checkerd ({holder_of(path)}) is already running on {os.path.dirname(path)}"
        raise Refused(f"{problem}; stop it, or use another {key}")
