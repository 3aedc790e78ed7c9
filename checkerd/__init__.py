"""A job runner for Linux administrators."""

__version__ = "0.1.0"
