"""Tapes, and the gradients of calls, branches and loops."""
