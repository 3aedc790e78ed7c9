"""`checker-wrap`. A job that succeeds with no notifier set imports nothing outside the standard library."""
