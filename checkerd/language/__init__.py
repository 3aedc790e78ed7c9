"""Defines a procedure's model, values and templates, and loads one from its file."""

# The defaults of `keep`, here so that the wrapper has them without loading the language.
KEPT_RUNS = 200
KEPT_DAYS = 30
