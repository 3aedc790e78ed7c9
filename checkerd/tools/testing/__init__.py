"""Tests procedures with the real engine, canned answers and virtual time."""
