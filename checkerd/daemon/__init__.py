"""Wires the other parts into the `checkerd` program, and adds its sockets, notifications and pruning."""
