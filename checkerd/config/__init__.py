"""Reads checkerd.yaml."""
