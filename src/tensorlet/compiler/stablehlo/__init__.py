"""The second rendering of the primitive IR: StableHLO text, and running it on XLA.

Only `pjrt` and `exported` need jaxlib.
"""
