"""Turns crontabs into procedures that do what cron did."""
