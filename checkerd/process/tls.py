"""Decides which servers' certificates are trusted, for `http` and for every notifier."""

import os
import ssl
import threading
from functools import lru_cache

AUTHORITY_VARIABLES = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "SSL_CERT_DIR")
_SYSTEM_FOLDER = "/etc/ssl/certs"
_sharing = threading.Lock()


def client_context() -> ssl.SSLContext:
    """Returns a new context that accepts the certificates that curl accepts. Raises OSError."""
    # Not create_default_context: from Python 3.13 it refuses a CA that lacks an extension, as most private ones do.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    file, folders = _authorities()
    try:
        context.load_verify_locations(file, folders)
    except OSError as error:
        raise OSError(f"cannot read certificates from {file}: {error.strerror}") from None
    return context


def shared_context() -> ssl.SSLContext:
    """Returns the same for callers that leave it unchanged, since making one takes longer than most requests."""
    file, folders = _authorities()
    with _sharing:
        return _context_as_of(file, folders, file and os.path.exists(file) and os.stat(file).st_ctime_ns)


@lru_cache(maxsize=1)
def _context_as_of(*state: object) -> ssl.SSLContext:
    return client_context()


def _authorities() -> tuple[str | None, str]:
    """Returns the file of trusted certificates, and the folders with colons between them."""
    named_file, curl_file, folder = map(os.environ.get, AUTHORITY_VARIABLES)
    usual = ssl.get_default_verify_paths()
    file = named_file or curl_file or (usual.openssl_cafile if os.path.isfile(usual.openssl_cafile) else None)
    # A Python that came with its own OpenSSL, as conda's does, would not look where an admin installs a CA.
    return file, folder or f"{usual.openssl_capath}:{_SYSTEM_FOLDER}"
