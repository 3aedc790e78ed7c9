"""Tells a `checker` that a command starts which of the texts that it was given are secret."""

import json
import os
from contextlib import suppress

# It names only secrets that the command already has, in its words or its environment.
SECRETS_VARIABLE = "CHECKERD_SECRETS"


def inherited_secrets() -> list[str]:
    with suppress(KeyError, ValueError, TypeError):
        return [secret for secret in json.loads(os.environ[SECRETS_VARIABLE]) if secret and isinstance(secret, str)]
    return []
