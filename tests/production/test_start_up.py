"""What a process pays for loading a model and calling it once, when its machine code is in the cache."""

import json
from importlib.util import find_spec

from tests.production.support import output_of, start_python

SCRIPT = """
import json, sys
import numpy as np

before = set(sys.modules)
import tensorlet as tf

result = tf.saved_model.load(sys.argv[1]).signatures["predict"](x=np.zeros((64, 600), np.float32))
assert not result["output_0"].numpy().any()
print(json.dumps(sorted(set(sys.modules) - before)))
"""
LIBRARIES = "_hashlib fsspec jax llvmlite.binding llvmlite.ir logging ml_dtypes rich shutil ssl tempfile typer"
PARTS = (
    "autodiff compiler.llvm.assembly distributed filesystem.archives formats.bundle_writer graph.exporting "
    "objects.concrete objects.graphs objects.tracing ops.control.list_gradients ops.nn.convolution plugins "
    "runtime.devices.context saving.version1 saving.writing tf_functions"
)


def test_a_warm_start_imports_only_what_it_runs(model_path, tmp_path):
    cold, warm = (
        set(json.loads(output_of(start_python("-c", SCRIPT, model_path, TENSORLET_CACHE_DIR=tmp_path / "cache"))))
        for _ in range(2)
    )
    assert "tensorlet.compiler.llvm.assembly" in cold
    assert all(find_spec(f"tensorlet.{part}") for part in PARTS.split())
    assert not warm & {*LIBRARIES.split(), *(f"tensorlet.{part}" for part in PARTS.split())}


def test_importing_the_ops_loads_no_code_generator():
    script = """
import importlib, pkgutil, sys, tensorlet.ops

for module in pkgutil.walk_packages(tensorlet.ops.__path__, "tensorlet.ops."):
    importlib.import_module(module.name)
print(*sys.modules)
"""
    loaded = set(output_of(start_python("-c", script)).split())
    assert "tensorlet.compiler.routines.strings" in loaded
    assert not loaded & {"jax", "llvmlite", "tensorlet.compiler.llvm", "tensorlet.compiler.routines.translation"}
