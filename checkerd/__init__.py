"""Runs jobs for Linux administrators."""

__version__ = "0.2.0"
