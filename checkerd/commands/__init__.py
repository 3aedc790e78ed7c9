"""Defines each kind of command in a module of its own, and reads the outcome of a call."""
