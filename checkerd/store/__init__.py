"""Stores tasks, checkpoints, schedules and figures, in SQLite or PostgreSQL."""
