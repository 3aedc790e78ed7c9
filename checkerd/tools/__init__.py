"""Holds the tools that need no daemon: lint warnings, tests, the doctor, the crontab import and the install."""
