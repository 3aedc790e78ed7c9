"""Makes paths, arguments and output UTF-8 in any locale, as the files that name them are."""

import os
import sys


def restart_in_utf8_mode() -> None:
    """Starts this program again with -Xutf8 if it needs that. Unlike PYTHONUTF8, it does not reach the commands."""
    if sys.getfilesystemencoding() != "utf-8" and "utf8" not in sys._xoptions:
        os.execv(sys.executable, [sys.executable, "-Xutf8", *sys.orig_argv[1:]])
