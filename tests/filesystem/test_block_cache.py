import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tensorlet import errors
from tensorlet.filesystem.remote.block_cache import BlockCache


class Source:
    def __init__(self, size=100, pause=0):
        self.data, self.calls, self.pause = random.Random(size).randbytes(size), [], pause

    def __call__(self, offset, size):
        self.calls.append((offset, size))
        time.sleep(self.pause)
        return self.data[offset : offset + size]


def test_fetches_are_whole_aligned_blocks():
    cache, source = BlockCache(16, 64), Source()
    assert cache.read("f", 5, 0, source) == b"" and not source.calls
    assert cache.read("f", 10, 12, source) == source.data[10:22] == cache.read("f", 10, 12, source)
    assert source.calls == [(0, 16), (16, 16)]


@pytest.mark.parametrize("settings", [(0, 64), (16, 0), (4, 8), (32, 16)])
def test_bypassing(settings):
    cache, source = BlockCache(*settings), Source()
    assert cache.read("f", 3, 9, source) == source.data[3:12]
    assert (source.calls, cache.size) == ([(3, 9)], 0)


@pytest.mark.parametrize("size", [96, 100])
def test_the_end_of_the_file(size):
    cache, source = BlockCache(16, 64), Source(size)
    assert cache.read("f", 90, 40, source) == source.data[90:]
    for offset in (size, size + 1, 500):
        with pytest.raises(errors.OutOfRangeError):
            cache.read("f", offset, 1, source)


def test_a_short_block_before_another_is_inconsistent():
    cache = BlockCache(16, 64)
    cache.read("f", 16, 4, Source())
    with pytest.raises(errors.InternalError, match="inconsistent"):
        cache.read("f", 0, 4, Source(10))


def test_the_least_recently_used_block_goes():
    cache, source = BlockCache(16, 32), Source()
    for offset in (0, 16, 0, 32, 0, 16):
        cache.read("f", offset, 1, source)
    assert [offset for offset, _ in source.calls] == [0, 16, 32, 16]


def test_one_stale_block_evicts_its_file():
    now = [0.0]
    cache, source = BlockCache(16, 64, max_staleness=5, clock=lambda: now[0]), Source()
    for now[0], name, offset, held in [(0, "f", 0, 1), (4.9, "f", 16, 2), (5.1, "f", 0, 1), (11, "g", 0, 1)]:
        cache.read(name, offset, 1, source)
        assert cache.size == 16 * held
    assert len(source.calls) == 4


def test_signatures():
    cache = BlockCache(16, 64)
    assert cache.read("f", 0, 3, lambda *_: b"old", signature=1) == b"old"
    assert cache.read("f", 0, 3, lambda *_: b"new", signature=1) == b"old"
    assert cache.read("f", 0, 3, lambda *_: b"new", signature=2) == b"new" and cache.size == 3


def test_a_block_that_was_invalidated_during_its_fetch_is_not_kept():
    cache = BlockCache(16, 64)

    def overtaken(*_):
        assert cache.read("f", 0, 3, lambda *_: b"new", signature=2) == b"new"
        return b"old"

    assert cache.read("f", 0, 3, overtaken, signature=1) == b"old"
    assert cache.read("f", 0, 3, lambda *_: b"not fetched again", signature=2) == b"new"


def test_a_failed_fetch_is_made_again_by_one_who_waited():
    cache, source, start = BlockCache(16, 64), Source(pause=0.05), threading.Barrier(16)

    def fetch(*span):
        data = source(*span)
        if len(source.calls) == 1:
            raise errors.UnavailableError(None, None, "down")
        return data

    with ThreadPoolExecutor(16) as pool:
        reads = [pool.submit(lambda: (start.wait(), cache.read("f", 0, 4, fetch))[1]) for _ in range(16)]
    assert [read.result() for read in reads if not read.exception()] == [source.data[:4]] * 15
    assert len(source.calls) == 2


@pytest.mark.parametrize("budget", [1024, 1 << 20])
def test_sixteen_threads(budget):
    drops, sizes = Counter(), set()

    class Watched(BlockCache):
        def __setattr__(self, name, value):
            sizes.update([value] if name == "size" else [])
            super().__setattr__(name, value)

        def _drop(self, name, offset):
            drops[name, offset] += 1
            super()._drop(name, offset)

    cache, sources = Watched(128, budget), {"a": Source(3000, 0.0005), "b": Source(2001, 0.0005)}

    def work(seed):
        rng = random.Random(seed)
        for _ in range(150):
            name, source = rng.choice(list(sources.items()))
            offset, size = rng.randrange(len(source.data)), rng.randrange(400)
            assert cache.read(name, offset, size, source) == source.data[offset : offset + size]

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(work, range(16)))
    assert max(sizes) <= budget and bool(drops) == (budget == 1024)
    fetches = Counter((name, offset) for name, source in sources.items() for offset, _ in source.calls)
    assert all(count <= drops[block] + 1 for block, count in fetches.items())
