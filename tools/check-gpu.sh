#!/bin/sh
# Checks GPU:0: every numeric op's record, the device tests, and the benchmark beside JAX. A failure does not stop
# the later parts. Arguments go to the benchmark.
#
#   PYTHON    an interpreter that has the test and cuda extras. By default they are installed into .venv-gpu
#   RECORDS   what pytest is to run of the records. By default "tests/ops --all-cases"
#
# With TENSORLET_SIMULATED_GPUS=2, it all runs on XLA's CPU client.
set -eu
cd "$(dirname "$0")/.."
if [ -z "${PYTHON:-}" ]; then
    PYTHON=.venv-gpu/bin/python
    python3 -m venv .venv-gpu
    "$PYTHON" -m pip install --quiet --editable ".[test,cuda]"
fi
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
export TENSORLET_TEST_GPU=1
failed=
"$PYTHON" -m pytest -q ${RECORDS:-tests/ops --all-cases} || failed="$failed records"
"$PYTHON" -m pytest -q tests/runtime/xla/gpu || failed="$failed device-tests"
"$PYTHON" -m benchmarks.gpu "$@" || failed="$failed benchmark"
if [ -n "$failed" ]; then
    echo "Failed:$failed" >&2
    exit 1
fi
echo "All passed."
