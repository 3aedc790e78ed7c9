"""Keeps each procedure's figures, and writes the textfiles that Prometheus reads them from."""
