"""Carries out a parsed `checker` command line, and presents the answer."""
