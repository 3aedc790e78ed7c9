"""Holds the handlers of the operations that `checkerd.api` defines."""
