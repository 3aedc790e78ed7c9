"""Makes paths, arguments and output UTF-8 in any locale, as the files that name them are."""

import os
import sys


def restart_in_utf8_mode() -> None:
    """Python fixes the encoding as it starts. An option, unlike PYTHONUTF8, does not reach the commands."""
    if sys.getfilesystemencoding() != "utf-8" and "utf8" not in sys._xoptions:
        os.execv(sys.executable, [sys.executable, "-Xutf8", *sys.orig_argv[1:]])
