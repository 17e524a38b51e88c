import numpy as np
import pytest
import tensorflow
from tensorflow.python.ops.resource_variable_ops import ResourceVariable
from tensorflow.python.saved_model import registration

import tensorlet as tf


class Stacked(ResourceVariable):
    def _export_to_saved_model_graph(self, object_map, tensor_map, **options):
        """The saver must know the graph's copy too."""
        handles = super()._export_to_saved_model_graph(object_map, tensor_map, **options)
        object_map[self].is_stacked = self.is_known_in_graph
        return handles


class Stack(tensorflow.Module):
    def __init__(self, is_known_in_graph=True):
        self.parts = [Stacked([float(n), n + 0.5]) for n in range(3)]
        self.unused = Stacked([7.0, 8.0], name="unused")
        for part in (*self.parts, self.unused):
            part.is_stacked, part.is_known_in_graph = True, is_known_in_graph
        self.plain = tensorflow.Variable(10.0)

    @tensorflow.function(input_signature=[])
    def total(self):
        return {"y": self.parts[2] * self.plain + self.parts[1] - self.parts[0]}


def stacked(trackables):
    (stack,) = (x for x in trackables.values() if isinstance(x, Stack))
    return [*stack.parts, stack.unused]


def save(trackables, file_prefix):
    whole, prefix = tensorflow.stack(stacked(trackables)), file_prefix + "-stack"
    tensorflow.raw_ops.SaveV2(prefix=prefix, tensor_names=["stack"], shape_and_slices=[""], tensors=[whole])
    return [prefix]


def restore(trackables, merged_prefix):
    wanted = {"tensor_names": ["stack"], "shape_and_slices": [""], "dtypes": [tensorflow.float32]}
    (whole,) = tensorflow.raw_ops.RestoreV2(prefix=merged_prefix, **wanted)
    for number, variable in enumerate(stacked(trackables)):
        variable.assign(whole[number])


registration.register_checkpoint_saver(
    "Tests", "Stack", lambda x: isinstance(x, Stack) or getattr(x, "is_stacked", False) is True, save, restore
)


def test_a_saved_model_restores_what_the_saver_stored(tmp_path):
    tensorflow.saved_model.save(model := Stack(), str(tmp_path), model.total)
    loaded = tf.saved_model.load(tmp_path)
    np.testing.assert_array_equal(loaded.signatures["serving_default"]()["y"], model.total()["y"])
    assert loaded.unused.numpy().tolist() == [7, 8]


def test_a_graph_that_lacks_the_saver_is_an_error_that_names_it(tmp_path):
    tensorflow.saved_model.save(model := Stack(is_known_in_graph=False), str(tmp_path), model.total)
    loaded = tf.saved_model.load(tmp_path)
    assert float(loaded.plain) == 10
    with pytest.raises(tf.errors.UnimplementedError, match=r"Tests\.Stack"):
        loaded.signatures["serving_default"]()


def test_a_checkpoint_names_the_saver_rather_than_skip_its_variables(tmp_path):
    path = tensorflow.train.Checkpoint(model=Stack()).write(str(tmp_path / "stack"))
    with pytest.raises(tf.errors.UnimplementedError, match=r"Tests\.Stack"):
        tf.train.Checkpoint(model=tf.train.Checkpoint(unused=tf.Variable([0.0, 0.0]))).read(path)
