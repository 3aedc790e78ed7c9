"""The database: tasks, checkpoints, schedules and figures."""
