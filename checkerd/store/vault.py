"""Encrypts what may hold a secret, with a key that is kept out of the database."""

import os
from contextlib import suppress
from functools import cached_property
from hashlib import blake2b
from typing import TYPE_CHECKING

from checkerd.store.database import StoreError

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

_SEALED = b"\0"  # nothing else that is stored starts with it
_NONCE_SIZE = 12
_KEY_SIZE = 32


class Vault:
    """Seals and opens data, or raises StoreError. Once `seal` has worked, it always does."""

    def __init__(self, state_dir: str, cluster_key: str | None = None) -> None:
        self._key_path = f"{state_dir}/secret.key"
        self._cluster_key = cluster_key and blake2b(cluster_key.encode(), digest_size=_KEY_SIZE).digest()

    @property
    def is_shared(self) -> bool:
        """Returns whether other nodes can open what it seals."""
        return bool(self._cluster_key)

    def seal(self, data: bytes) -> bytes:
        nonce = os.urandom(_NONCE_SIZE)
        return _SEALED + nonce + self._ciphers[0].encrypt(nonce, data, None)

    def sign(self, data: bytes) -> bytes:
        """Returns a digest that only a node with the cluster's key can make."""
        assert self._cluster_key
        return blake2b(data, key=self._cluster_key, person=b"signature", digest_size=_KEY_SIZE).digest()

    def open(self, data: bytes) -> bytes:
        """Returns the data decrypted, or as it is if it was never sealed."""
        if not data.startswith(_SEALED):
            return data
        ciphers = self._ciphers
        from cryptography.exceptions import InvalidTag

        for cipher in ciphers:
            with suppress(InvalidTag):
                return cipher.decrypt(data[1 : 1 + _NONCE_SIZE], data[1 + _NONCE_SIZE :], None)
        raise StoreError(
            f"it was stored under another key than {self._key_path}; restore that file, "
            "or in a cluster give every node the same cluster.key"
        )

    @cached_property
    def _ciphers(self) -> list["ChaCha20Poly1305"]:
        try:
            # In here, since an import needs a descriptor too.
            from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

            if not os.path.exists(self._key_path):
                self._make_key()
            with open(self._key_path, "rb") as file:
                own = ChaCha20Poly1305(file.read())
        except (OSError, ImportError, ValueError) as error:
            raise StoreError(f"cannot use the key for secrets, {self._key_path}: {error}") from None
        return [ChaCha20Poly1305(self._cluster_key), own] if self._cluster_key else [own]

    def _make_key(self) -> None:
        draft = f"{self._key_path}.new"
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_SYNC, 0o600), "wb") as file:
            file.write(os.urandom(_KEY_SIZE))
        os.rename(draft, self._key_path)
        folder = os.open(os.path.dirname(draft), os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)
