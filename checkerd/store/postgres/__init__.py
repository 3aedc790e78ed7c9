"""Keeps the store in the PostgreSQL database that a cluster shares."""
