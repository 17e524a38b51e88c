"""Turning Python functions, branches and loops into graphs."""
