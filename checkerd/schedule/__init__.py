"""When procedures run by themselves: ticks, the internal scheduler and systemd timers."""
