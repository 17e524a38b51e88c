"""Users' own composite tensors, on both libraries."""

import tensorflow

import tensorlet
from tests.objects.support import alike, failure


def masked_type(tf, label):
    class Masked(tf.experimental.BatchableExtensionType):
        __name__ = f"tests.{label}"
        values: tf.Tensor
        mask: tf.Tensor
        unit: str = "m"

        def __validate__(self):
            self.values.shape.assert_is_compatible_with(self.mask.shape)

    return Masked


@alike
def test_fields_are_converted_checked_and_frozen(tf):
    Masked = masked_type(tf, "Fields")
    x = Masked([1.0, 2.0], [True, False])
    yield x.values, x.unit, x == Masked([1.0, 2.0], [True, False]), x == Masked([1.0, 3.0], [True, False])
    yield failure(setattr, x, "unit", "s"), failure(Masked, [1.0], [True], 3), failure(Masked, [1.0], [True, True])


@alike
def test_functions_loops_and_datasets_take_them(tf):
    Masked = masked_type(tf, "Traced")
    x = Masked([1.0, 2.0, 3.0], [True, False, True])

    @tf.function
    def doubled(x, times):
        return tf.while_loop(lambda i, x: i < times, lambda i, x: (i + 1, Masked(x.values * 2, x.mask)), (0, x))[1]

    yield doubled(x, tf.constant(3)).values
    yield [batch.mask for batch in tf.data.Dataset.from_tensor_slices(x).batch(2)]


def test_each_library_loads_the_other_ones(tmp_path):
    types = {tf: masked_type(tf, "Saved") for tf in (tensorlet, tensorflow)}
    for writer, reader in (tensorlet, tensorflow), (tensorflow, tensorlet):
        model = writer.Module()
        model.f = writer.function(lambda x: type(x)(x.values + 1, x.mask), autograph=False)
        model.f(types[writer]([1.0], [True]))
        writer.saved_model.save(model, str(tmp_path / writer.__name__))
        result = reader.saved_model.load(str(tmp_path / writer.__name__)).f(types[reader]([4.0], [False]))
        assert (type(result), result.values.numpy().tolist()) == (types[reader], [5])
