"""Compiles and evaluates templates and JMESPath filters."""
