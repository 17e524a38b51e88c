"""Ops on what outlives a call: variables, tables, queues and iterators."""
