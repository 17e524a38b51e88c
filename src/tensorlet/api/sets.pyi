# Written by `python -m tools.write_stubs`.
# ruff: noqa
# fmt: off
from tensorlet.tf_functions.sets import difference as difference
from tensorlet.tf_functions.sets import intersection as intersection
from tensorlet.tf_functions.sets import size as size
from tensorlet.tf_functions.sets import union as union
