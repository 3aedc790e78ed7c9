"""Holds the daemon's side of supervisors: it starts them, hands them commands and takes outcomes."""
