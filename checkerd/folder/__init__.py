"""Loads the daemon's procedures folder, and keeps up with its changes."""
