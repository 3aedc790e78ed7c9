"""Judges how a job stands. It is pure, and needs only the standard library, since the wrapper judges its job too."""
