"""Starts procedures when their schedules are due, and shows the schedules as systemd timers."""
