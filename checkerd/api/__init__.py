"""What can be asked of a daemon, and how: the command grammar and the socket client."""
