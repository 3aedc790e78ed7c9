"""Which servers' certificates are trusted, for `http` and for every notifier."""

import os
import ssl
from collections.abc import Mapping

_SYSTEM_FOLDER = "/etc/ssl/certs"


def client_context(environment: Mapping[str, str] = os.environ) -> ssl.SSLContext:
    """Returns a context that accepts the certificates that curl accepts in that environment."""
    file, folder = named_authorities(environment)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Not create_default_context: from Python 3.13 it refuses a CA that lacks an extension, as most private ones do.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    usual = ssl.get_default_verify_paths()
    if file or os.path.isfile(usual.openssl_cafile):
        try:
            context.load_verify_locations(file or usual.openssl_cafile)
        except OSError as error:
            raise OSError(f"cannot read certificates from {file or usual.openssl_cafile}: {error.strerror}") from None
    # A Python that came with its own OpenSSL, as conda's does, would not look where an admin installs a CA.
    context.load_verify_locations(capath=folder or f"{usual.openssl_capath}:{_SYSTEM_FOLDER}")
    return context


def named_authorities(environment: Mapping[str, str]) -> tuple[str | None, str | None]:
    """Returns the file and the folder of certificates that variables put in place of the system's."""
    return environment.get("SSL_CERT_FILE") or environment.get("CURL_CA_BUNDLE"), environment.get("SSL_CERT_DIR")
