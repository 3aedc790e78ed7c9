"""Resumes a run for the guard shell. Its arguments are the descriptors of the lock, or `none`, and of the journal."""

import os
import sys

from checkerd.base.file_lock import FileLock
from checkerd.wrap.journal import Journal
from checkerd.wrap.main import usable_places
from checkerd.wrap.restarts import run_with_restarts
from checkerd.wrap.run import WrappedRun, options_in

if __name__ == "__main__":
    lock = None if sys.argv[1] == "none" else FileLock(int(sys.argv[1]))
    journal = Journal(*map(int, sys.argv[2:]))
    journal.read()
    options = options_in(journal)
    os._exit(run_with_restarts(WrappedRun(options, usable_places(options), journal, lock), is_resumed=True))
