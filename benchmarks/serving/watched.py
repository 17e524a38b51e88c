"""`tensorlet serve`, with a line in its log whenever a request compiles or waits for another thread to.

Preparing and compiling happen under `locks.planning` or `locks.turn`, so it is enough to watch who asks for those.
"""

import sys
import threading

from tensorlet.base import locks

COMPLAINT = "A request needed the compiler's lock"


def watch(passed):
    if threading.current_thread().name == "tensorlet-call":
        print(f"{COMPLAINT}, in {sys._getframe(2).f_code.co_qualname}", file=sys.stderr, flush=True)
    return passed


class Watched:
    def __init__(self, lock):
        self._lock = lock

    def __getattr__(self, name):
        return getattr(self._lock, name)

    def __enter__(self):
        return watch(self._lock).__enter__()

    def __exit__(self, *exception):
        self._lock.release()


if __name__ == "__main__":
    locks.planning, locks.turn = Watched(locks.planning), lambda lock, turn=locks.turn: turn(watch(lock))

    from tensorlet.cli import main

    main(["serve", *sys.argv[1:]])
