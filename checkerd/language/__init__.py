"""What a procedure is: its model, values and templates, and how a file becomes one."""

# The defaults of `keep`, here so that the wrapper has them without loading the language.
KEPT_RUNS = 200
KEPT_DAYS = 30
