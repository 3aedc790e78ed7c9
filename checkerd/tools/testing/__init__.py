"""Unit tests for procedures: the real engine, with canned answers and virtual time."""
