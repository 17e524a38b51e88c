# Written by `python -m tools.write_stubs`.
# ruff: noqa
# fmt: off
from tensorlet.objects.sparse import SparseTensor as SparseTensor
from tensorlet.tf_functions.sparse import add as add
from tensorlet.tf_functions.sparse import bincount as bincount
from tensorlet.tf_functions.sparse import concat as concat
from tensorlet.tf_functions.sparse import cross as cross
from tensorlet.tf_functions.sparse import cross_hashed as cross_hashed
from tensorlet.tf_functions.sparse import expand_dims as expand_dims
from tensorlet.tf_functions.sparse import fill_empty_rows as fill_empty_rows
from tensorlet.tf_functions.sparse import from_dense as from_dense
from tensorlet.tf_functions.sparse import map_values as map_values
from tensorlet.tf_functions.sparse import maximum as maximum
from tensorlet.tf_functions.sparse import minimum as minimum
from tensorlet.tf_functions.sparse import reduce_max as reduce_max
from tensorlet.tf_functions.sparse import reduce_sum as reduce_sum
from tensorlet.tf_functions.sparse import reorder as reorder
from tensorlet.tf_functions.sparse import reshape as reshape
from tensorlet.tf_functions.sparse import retain as retain
from tensorlet.tf_functions.sparse import segment_mean as segment_mean
from tensorlet.tf_functions.sparse import segment_sum as segment_sum
from tensorlet.tf_functions.sparse import slice as slice
from tensorlet.tf_functions.sparse import softmax as softmax
from tensorlet.tf_functions.sparse import sparse_dense_matmul as sparse_dense_matmul
from tensorlet.tf_functions.sparse import split as split
from tensorlet.tf_functions.sparse import to_dense as to_dense
from tensorlet.tf_functions.sparse import transpose as transpose
