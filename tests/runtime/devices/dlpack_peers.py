"""Checks DLPack with the libraries named on the command line, in a process without TensorFlow."""

import gc
import importlib
import sys
import weakref

import ml_dtypes
import numpy as np

import tensorlet as tf

DTYPES = ["float32", "float16", ml_dtypes.bfloat16, "int8", "uint8", "int32", "bool", "complex64"]


def sample(dtype):
    return np.arange(6).reshape(2, 3).astype(dtype)


def check(take, address):
    for dtype in DTYPES:
        array = sample(dtype)
        tensor = tf.constant(array)
        theirs = take(tensor)
        alive, start = weakref.ref(tensor._value), tensor._value.ctypes.data
        assert address(theirs) == start and str(theirs.dtype).endswith(tensor.dtype.name), dtype
        del array, tensor
        gc.collect()
        assert alive() is not None
        back = [tf.experimental.dlpack.from_dlpack(source) for source in (theirs, theirs.__dlpack__())]
        del theirs
        gc.collect()
        assert alive() is not None and all(np.asarray(x, copy=False).ctypes.data == start for x in back)
        assert all(x.dtype == tf.as_dtype(dtype) and (x.numpy() == sample(dtype)).all() for x in back)
        del back
        gc.collect()
        assert alive() is None, dtype


for name in sys.argv[1:]:
    library = importlib.import_module(name)
    if name == "jax":
        check(library.numpy.from_dlpack, lambda array: array.unsafe_buffer_pointer())
    else:
        check(library.from_dlpack, library.Tensor.data_ptr)
        check(lambda x, take=library.from_dlpack: take(tf.experimental.dlpack.to_dlpack(x)), library.Tensor.data_ptr)
    print(name)
