"""Runs one procedure: steps, attempts and handlers. It reaches the outside only through `Runtime`."""
