"""Defines what can be asked of a daemon, and how: the operations, the command grammar and the socket client."""
