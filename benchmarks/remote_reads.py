"""Reads of 4 KiB from S3 with and without the block cache: `python -m benchmarks.remote_reads`.

Starts SeaweedFS on loopback, as the tests do, so there is no network delay for the cache to hide. Every round starts
with an empty cache.
"""

from __future__ import annotations

import random
import statistics
import sys
import time
from collections.abc import Callable

from benchmarks.cpu import cpu_name
from benchmarks.report import duration, ratio, table
from tensorlet import filesystem
from tensorlet.filesystem.remote import block_cache
from tests.filesystem import servers

FILE_SIZE, READ_SIZE, READS, ROUNDS = 16 << 20, 4096, 1024, 3
PATH = f"s3://{servers.BUCKET}/data"

Read = Callable[[int, int], bytes]


def through_tensorlet(cache_bytes: int) -> Read:
    filesystem.configure_cache(max_bytes=cache_bytes)
    return filesystem.for_path(PATH).new_random_access_file(PATH).read


def through_s3fs() -> Read:
    import s3fs

    store = s3fs.S3FileSystem()
    return lambda offset, size: store.cat_file(PATH, start=offset, end=offset + size)


def seconds_per_read(read: Read, offsets: list[int], data: bytes) -> float:
    start = time.perf_counter()
    found = [read(offset, READ_SIZE) for offset in offsets]
    seconds = time.perf_counter() - start
    if found != [data[offset : offset + READ_SIZE] for offset in offsets]:
        sys.exit("A read gave the wrong bytes.")
    return seconds / len(offsets)


def main() -> None:
    if not servers.weed():
        sys.exit("This needs SeaweedFS's `weed` on the PATH.")
    rng, budget = random.Random(0), block_cache.shared.max_bytes
    data = rng.randbytes(FILE_SIZE)
    patterns = {
        "in order": [index * READ_SIZE for index in range(READS)],
        "at random": [rng.randrange(FILE_SIZE - READ_SIZE) for _ in range(READS)],
    }
    readers = [lambda: through_tensorlet(budget), lambda: through_tensorlet(0), through_s3fs]
    rows = []
    with servers.seaweed() as endpoint, servers.offline(AWS_ENDPOINT_URL=endpoint):
        filesystem.write_file(PATH, data)
        for name, offsets in patterns.items():
            rounds = [[seconds_per_read(reader(), offsets, data) for reader in readers] for _ in range(ROUNDS)]
            cached, *others = map(statistics.median, zip(*rounds))
            rows.append([name, *map(duration, [cached, *others]), *(ratio(other / cached) for other in others)])
    print(f"{cpu_name()}. {READS} reads of 4 KiB from a file of {FILE_SIZE >> 20} MiB, median of {ROUNDS} rounds.\n")
    print(table(["Reads", "Cache", "No cache", "s3fs, a request each", "vs no cache", "vs s3fs"], rows))


if __name__ == "__main__":
    main()
