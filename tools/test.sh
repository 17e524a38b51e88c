#!/bin/sh
# Installs Tensorlet and what its tests need, TensorFlow included, into .venv-test, and runs the tests.
# Arguments go to pytest.
set -eu
cd "$(dirname "$0")/.."
python3 -m venv .venv-test
.venv-test/bin/python -m pip install --quiet --editable ".[test]"
exec .venv-test/bin/python -m pytest -n auto --dist worksteal "$@"
