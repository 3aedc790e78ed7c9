"""Holds what every program needs: statuses, ids, times, errors, locks and run folders. It uses no library."""
