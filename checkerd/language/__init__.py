"""What a procedure is: its model, values and templates, and how a file becomes one."""
