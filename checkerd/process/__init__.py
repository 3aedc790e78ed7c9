"""Starts commands, logs their output, and ends their process trees. Supervisors and the wrapper run this code."""
