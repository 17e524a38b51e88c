import subprocess
import sys

import numpy as np
import pytest
import tensorflow
from tensorflow.python.ops.linalg.sparse import sparse_csr_matrix_ops

import tensorlet
from tensorlet.dropin._thin import sparse_matrices, xla


def product(tf, module, a, b):
    a, b = (tf.sparse.from_dense(x) for x in (a, b))
    a, b = (module.sparse_tensor_to_csr_sparse_matrix(x.indices, x.values, x.dense_shape) for x in (a, b))
    return module.csr_sparse_matrix_to_sparse_tensor(module.sparse_matrix_sparse_mat_mul(a, b, tf.float32), tf.float32)


@pytest.mark.parametrize("share", [0, 0.3, 1])
@pytest.mark.parametrize("batch", [(), (3,)])
def test_the_product_of_sparse_matrices(batch, share):
    rng = np.random.default_rng(0)
    a, b = (np.float32(rng.normal(size=batch + s) * (rng.random(batch + s) < share)) for s in ((4, 5), (5, 6)))
    wanted = product(tensorflow, sparse_csr_matrix_ops, a, b)
    for got, part in zip(product(tensorlet, sparse_matrices, a, b), wanted, strict=True):
        np.testing.assert_allclose(got, part, atol=1e-6, strict=True)


def test_sparse_matrices_must_fit():
    with pytest.raises(tensorlet.errors.InvalidArgumentError, match="cannot multiply"):
        product(tensorlet, sparse_matrices, np.ones((2, 3), np.float32), np.ones((2, 3), np.float32))


def test_a_block_that_sticks_out_is_moved_in():
    assert xla.dynamic_update_slice([1, 2, 3, 4], [8, 9], [3]).numpy().tolist() == [1, 2, 8, 9]
    assert xla.dynamic_slice([1, 2, 3, 4], [3], [2]).numpy().tolist() == [3, 4]


def test_classes_have_tensorflows_module_names():
    program = """
import pickle, tensorflow as tf
for x in tf.constant(1), tf.sparse.from_dense([1]), tf.ragged.constant([[1]]):
    assert pickle.loads(pickle.dumps(type(x))) is type(pickle.loads(pickle.dumps(x))) is type(x)
    print(type(x))
"""
    done = subprocess.run([sys.executable, "-m", "tensorlet.dropin", "-c", program], capture_output=True, text=True)
    wanted = [str(kind) for kind in (tensorflow.Tensor, tensorflow.SparseTensor, tensorflow.RaggedTensor)]
    assert done.stdout.splitlines() == wanted, done.stderr
