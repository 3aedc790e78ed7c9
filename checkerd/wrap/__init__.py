"""Implements `checker-wrap`. A job that succeeds with no notifier set imports only the standard library."""
