"""Calls, branches, loops and the lists that they carry, and ops that hand work to others."""
