"""Helps whoever writes procedures, with lint's warnings and with schemas for editors."""
