"""Holds the checks of `checker doctor`. They only look: none writes a file or sends anything."""
