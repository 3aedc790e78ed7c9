"""One module per kind of command that starts a process, and how its outcome is read."""
