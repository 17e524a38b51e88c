"""Ops that read, write, parse and print."""
