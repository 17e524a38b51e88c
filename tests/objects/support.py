"""A program takes `tf` and gives what it observed. It must observe the same on TensorFlow and on Tensorlet."""

import numpy as np
import tensorflow

import tensorlet


def plain(value):
    kind = type(value).__name__
    if kind == "IndexedSlices":
        dense = np.zeros(value.dense_shape.numpy(), value.values.numpy().dtype)
        np.add.at(dense, value.indices.numpy(), value.values.numpy())
        return {"sparse gradient": dense}
    if kind == "SparseTensor":
        return {kind: plain([value.indices, value.values, value.dense_shape])}
    if kind == "RaggedTensor":
        return {kind: plain([value.flat_values, list(value.nested_row_splits)])}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [*map(plain, value)]
    return np.asarray(value.numpy()) if hasattr(value, "numpy") else value


def assert_same(got, want, path="result"):
    assert type(got) is type(want), f"{path}: {got!r} is not like {want!r}"
    if isinstance(want, dict | list):
        assert len(got) == len(want), f"{path}: {got!r} is not like {want!r}"
        for key in want if isinstance(want, dict) else range(len(want)):
            assert_same(got[key], want[key], f"{path}[{key!r}]")
    elif isinstance(want, np.ndarray) and want.dtype.kind == "f":
        np.testing.assert_allclose(got, want, rtol=2e-5, atol=2e-6, err_msg=path, strict=True)
    elif isinstance(want, np.ndarray):
        np.testing.assert_array_equal(got, want, err_msg=path, strict=True)
    else:
        assert got == want, f"{path}: {got!r} is not {want!r}"


def compare(program, *args):
    want = [*map(plain, program(tensorflow, *args))]
    assert want
    assert_same([*map(plain, program(tensorlet, *args))], want)


def alike(program):
    """Makes a test of a generator of observations."""

    def test():
        compare(program)

    return test


def failure(action, *args, **kwargs):
    """The name of the error that an action raises."""
    try:
        action(*args, **kwargs)
    except Exception as error:
        return type(error).__name__
    return "no error"


def traced(tf, function=None, **options):
    return tf.function(function, autograph=False, **options)


def numbers(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32)
