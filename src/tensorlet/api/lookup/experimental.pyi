# Written by `python -m tools.write_stubs`.
# ruff: noqa
# fmt: off
from tensorlet.objects.tables import DenseHashTable as DenseHashTable
from tensorlet.objects.tables import MutableHashTable as MutableHashTable
