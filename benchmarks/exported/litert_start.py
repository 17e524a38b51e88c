"""What LiteRT's first answer costs: `python -m benchmarks.exported.litert_start FOLDER THREADS`.

It prints the seconds and the growth of peak memory. Both leave out Python and the imports, LiteRT's own included.
"""

import sys
import time
from pathlib import Path

import ai_edge_litert.interpreter  # noqa: F401

from benchmarks import engines
from benchmarks.cases import TOLERANCE, read_arrays, relative_error
from benchmarks.worker import memory

folder = Path(sys.argv[1])
inputs, before, start = read_arrays(folder / "inputs.npz"), memory()["bytes"], time.perf_counter()
outputs = engines.litert(folder / "model.tflite", int(sys.argv[2]))(inputs)
seconds, grown = time.perf_counter() - start, memory()["peak_bytes"] - before
if relative_error(outputs, read_arrays(folder / "expected.npz")) >= TOLERANCE:
    sys.exit("LiteRT's answer is wrong")
print(seconds, grown)
