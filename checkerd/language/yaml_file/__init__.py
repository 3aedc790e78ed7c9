"""Reads YAML into values by declared keys, with a position for every error."""
