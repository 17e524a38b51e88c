#!/bin/sh
# Checks GPU:0 against TensorFlow's recorded answers, runs the device tests, and times models beside PyTorch.
#
#   sh tools/check-gpu.sh record    where the test extra is installed: fills ANSWERS, with the network's help
#   sh tools/check-gpu.sh [ARGS]    where JAX and PyTorch see a GPU: needs ANSWERS, and no TensorFlow or network.
#                                   A failure does not stop the later parts. ARGS go to the benchmark
#
#   PYTHON       the interpreter. By default python3
#   ANSWERS      the folder to carry from the one machine to the other. By default build/gpu-check
#   CASES        how many cases of each op to record. By default 3; 0 is all
#   GPU_PYTHON   the version of Python on the machine with the GPU, which is x86-64 Linux. By default 3.12
#
# With TENSORLET_SIMULATED_GPUS=2, it all runs on XLA's CPU client.
set -eu
cd "$(dirname "$0")/.."
PYTHON=${PYTHON:-python3} ANSWERS=${ANSWERS:-build/gpu-check}
if [ "${1:-}" = record ]; then
    rm -rf "$ANSWERS/wheels"
    "$PYTHON" -m tests.runtime.xla.gpu.recording "$ANSWERS/answers.pickle.gz" "${CASES:-3}"
    # Tensorlet's dependencies, but for those that JAX brings and for LLVM, which only code for the CPU needs.
    needs=$(sed -n '/^dependencies/,/^]/s/^ *"\(.*\)",$/\1/p' pyproject.toml | grep -Ev '^(numpy|ml_dtypes|llvmlite)')
    platforms=$(for glibc in 2014 _2_17 _2_24 _2_27 _2_28; do echo "--platform manylinux${glibc}_x86_64"; done)
    "$PYTHON" -m pip download --quiet --only-binary :all: --python-version "${GPU_PYTHON:-3.12}" $platforms \
        --dest "$ANSWERS/wheels" $needs pytest
    exit
fi
if [ ! -f "$ANSWERS/answers.pickle.gz" ]; then
    echo "$ANSWERS has no answers. Run 'sh tools/check-gpu.sh record' where TensorFlow is, and copy it here." >&2
    exit 1
fi
packages=$(mktemp -d)
trap 'rm -rf "$packages"' EXIT
for wheel in "$ANSWERS"/wheels/*.whl; do "$PYTHON" -m zipfile --extract "$wheel" "$packages"; done
export PYTHONPATH="$PWD/src:$packages${PYTHONPATH:+:$PYTHONPATH}"
export TENSORLET_TEST_GPU=1 TENSORLET_TEST_ANSWERS="$ANSWERS/answers.pickle.gz"
"$PYTHON" -c '
import sys
import tensorlet as tf

try:
    tf.devices.current_context().find_device("GPU:0")
except tf.errors.OpError as error:
    sys.exit(error.message)
for gpu in tf.config.list_physical_devices("GPU"):
    print(gpu.name, tf.config.experimental.get_device_details(gpu))
'
failed=
"$PYTHON" -m pytest -q --tb=short -ra tests/runtime/xla/gpu || failed="$failed tests"
"$PYTHON" -m benchmarks.gpu "$@" || failed="$failed benchmark"
if [ -n "$failed" ]; then
    echo "Failed:$failed" >&2
    exit 1
fi
echo "All passed."
