import pytest
import tensorflow

import tensorlet


@pytest.fixture(params=[tensorlet, tensorflow], ids=lambda library: library.__name__)
def tf(request):
    """`tf.compat.v1` of each library, with a new graph as the default."""
    with request.param.Graph().as_default():
        yield request.param.compat.v1
