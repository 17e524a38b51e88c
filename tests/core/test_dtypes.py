import pickle

import numpy as np
import pytest
import tensorflow as tf

from tensorlet.core import dtypes

FLAGS = ["is_bool", "is_complex", "is_floating", "is_integer", "is_numeric", "is_quantized", "is_unsigned"]


@pytest.mark.parametrize("mine", dtypes.ALL, ids=repr)
def test_agrees_with_tensorflow(mine):
    theirs = tf.as_dtype(mine.as_datatype_enum)
    for name in ["name", "size", "is_numpy_compatible", *FLAGS]:
        assert getattr(mine, name) == getattr(theirs, name), name
    assert (repr(mine), str(mine), mine.real_dtype.name) == (repr(theirs), str(theirs), theirs.real_dtype.name)
    if mine.is_numpy_compatible:
        assert np.dtype(mine.as_numpy_dtype) == np.dtype(theirs.as_numpy_dtype)
        assert dtypes.as_dtype(mine.as_numpy_dtype) is mine
    if mine.is_numeric and (mine.is_integer or mine.is_floating):
        assert (mine.min, mine.max) == (theirs.min, theirs.max)
    for spelling in (theirs, mine.name, f"{mine.name}_ref", mine.as_datatype_enum + 100):
        assert dtypes.as_dtype(spelling) is mine
    assert pickle.loads(pickle.dumps(mine)) is mine


@pytest.mark.parametrize("value", [float, bool, object, "half", "double", np.dtype("U3"), np.dtype("S1"), np.str_])
def test_other_spellings(value):
    assert dtypes.as_dtype(value).name == tf.as_dtype(value).name


@pytest.mark.parametrize("value", [None, 0, 99, "float33", np.dtype("M8[s]"), 1.5, []])
def test_what_is_no_dtype(value):
    with pytest.raises(TypeError, match="Cannot convert"):
        dtypes.as_dtype(value)
    assert dtypes.float32 != value
