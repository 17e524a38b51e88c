import pickle

import pytest
import tensorflow as tf

from tensorlet import errors


@pytest.mark.parametrize("name", [name for name in dir(tf.errors) if name[0].isupper()])
def test_agrees_with_tensorflow(name):
    mine, theirs = getattr(errors, name), getattr(tf.errors, name)
    if name.isupper():
        assert mine == theirs
    elif theirs is not tf.errors.OpError and issubclass(theirs, tf.errors.OpError):
        error = pickle.loads(pickle.dumps(mine(None, None, "why")))
        assert (type(error), str(error), error.message) == (mine, "why", "why")
        assert error.error_code == theirs(None, None, "why").error_code
