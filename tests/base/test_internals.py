"""Each assumption about CPython holds on this Python. A new release that breaks one fails here, by name."""

import hashlib
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tensorlet.base import internals

WAIT = 60


def test_signals_is_the_signal_module_without_its_enums():
    assert internals.signals.getsignal(signal.SIGINT) == signal.getsignal(signal.SIGINT)
    assert type(internals.signals.SIGINT) is int


def test_blake2b_is_hashlibs_and_does_not_load_openssl():
    assert internals.blake2b()(b"a").digest() == hashlib.blake2b(b"a").digest()
    script = "import sys, tensorlet.base.internals as it; it.blake2b(); sys.exit('_hashlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_two_threads_can_be_inside_one_cached_property():
    both = threading.Barrier(2)

    class Thing:
        @internals.cached_property
        def place(self):
            return both.wait(WAIT)

    things = Thing(), Thing()
    with ThreadPoolExecutor(2) as pool:
        places = list(pool.map(lambda thing: thing.place, things))
    assert sorted(places) == [0, 1] and [thing.place for thing in things] == places


@pytest.mark.skipif(not hasattr(os, "fork"), reason="only a fork needs it")
def test_a_lock_is_freed_without_its_holder():
    lock = threading.RLock()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lock.acquire).result()
        assert not lock.acquire(blocking=False)
        internals.free_lock(lock)
        assert lock.acquire(blocking=False)


def test_an_import_on_another_thread_is_seen_and_can_be_abandoned(tmp_path):
    (tmp_path / "slow_module.py").write_text("import __main__; __main__.inside()")
    script = """
import threading
from tensorlet.base import internals

def inside():
    assert not internals.imports_of_other_threads("slow_")
    if not entered.is_set():
        entered.set()
        threading.Event().wait()

entered = threading.Event()
threading.Thread(target=__import__, args=["slow_module"], daemon=True).start()
entered.wait()
assert internals.imports_of_other_threads("slow_") == ["slow_module"]
internals.abandon_import("slow_module")
import slow_module
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path, timeout=WAIT)


def test_an_error_is_raised_in_a_thread_only_where_it_was_seen():
    seen, stop = [], []

    def spin():
        seen.append((threading.get_ident(), sys._getframe()))
        while not stop:
            pass

    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(spin)
        try:
            while not seen:
                pass
            thread, frame = seen[0]
            assert internals.frame_of(thread) is frame
            internals.raise_in(thread, frame.f_back, KeyError)
            assert not threading.Event().wait(0.05) and not result.done()
            internals.raise_in(thread, frame, ZeroDivisionError)
            assert type(result.exception(WAIT)) is ZeroDivisionError
        finally:
            stop.append(True)
