"""Serves the dashboard and its JSON API, in a process of its own that is a client of the control socket."""
