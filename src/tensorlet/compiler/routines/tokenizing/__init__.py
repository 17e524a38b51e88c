"""Routines for TensorFlow Text's ops. Most are also their own plain version: see `ops.tokenizing.batches.always`.

So they keep to what means the same in Python: no number wraps, and none that is shifted or divided is negative.
`data` is a batch's strings joined, and `bounds` is where each starts and the last ends. Offsets count from a string's
own start. `splits` is given the number of results before each string and after the last, which is also returned.
"""
