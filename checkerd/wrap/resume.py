"""What the guard starts. Its arguments are the descriptors of the lock, or `none`, and of the journal."""

import os
import sys

from checkerd.base.file_lock import FileLock
from checkerd.wrap.journal import Journal
from checkerd.wrap.main import usable_places
from checkerd.wrap.run import Run, options_in
from checkerd.wrap.supervision import supervise

if __name__ == "__main__":
    lock = None if sys.argv[1] == "none" else FileLock(int(sys.argv[1]))
    journal = Journal(*map(int, sys.argv[2:]))
    journal.read()
    options = options_in(journal)
    os._exit(supervise(Run(options, usable_places(options), journal, lock), is_resumed=True))
