"""The daemon: the watched folder, the control socket, and the wiring of the other parts."""
