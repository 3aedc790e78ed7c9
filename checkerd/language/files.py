"""Reads a file that a user names, with a bound on its size and no wait for a device or an idle pipe."""

import errno
import os
import stat

MAX_FILE_BYTES = 4 << 20
_MAX_VALUE_BYTES = 1 << 20


def read_file(path: str, most: int = MAX_FILE_BYTES, *, may_be_pipe: bool = True) -> bytes:
    """Returns the file's bytes, or raises OSError. A pipe is allowed for the sake of `<(…)` and /dev/stdin."""
    mode = os.stat(path).st_mode  # first, since opening a device can have effects
    is_pipe = may_be_pipe and stat.S_ISFIFO(mode)
    if not (stat.S_ISREG(mode) or is_pipe or path == os.devnull):
        raise OSError(errno.EINVAL, "it is not a plain file; name one", path)
    with open(path, "rb", opener=lambda path, flags: os.open(path, flags | os.O_NONBLOCK)) as file:
        os.set_blocking(file.fileno(), is_pipe)
        data = file.read(most + 1) or b""
    if is_pipe and not data:
        raise OSError(errno.EINVAL, "it is a pipe that nothing writes to; name a plain file", path)
    if len(data) > most:
        raise OSError(errno.EFBIG, f"it is over the limit of {most >> 20} MiB; make it smaller", path)
    return data


def read_value_file(path: str) -> str:
    """Returns the text that `from-file` gives, without its last line break. Raises OSError."""
    try:
        text = read_file(path, _MAX_VALUE_BYTES, may_be_pipe=False).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise OSError(errno.EILSEQ, "it is not UTF-8 text; save it as that", path) from None
    return text.removesuffix("\n").removesuffix("\r")
