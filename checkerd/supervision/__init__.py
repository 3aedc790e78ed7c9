"""Holds the daemon's side of supervisors: it starts them, hands them commands and takes outcomes.

It uses raw asyncio: the loop's callbacks for readers and timers spare a task for each supervisor and each command.
"""
