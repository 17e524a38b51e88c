import time

STARTED = time.time()
"""When this process began to load Tensorlet's code."""
