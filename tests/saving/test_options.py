"""Options are obeyed or refused, and a saved attribute may have any name."""

import pytest
import tensorflow

import tensorlet as tf
from tensorlet.objects.tracking import AutoTrackable


def doubling():
    root = tf.Module()
    root.v = tf.Variable(2.0)
    root.f = tf.function(lambda x: x * root.v, input_signature=[tf.TensorSpec([])])
    return root


@pytest.mark.parametrize("library", [tf, tensorflow], ids=["ours", "theirs"])
def test_write_callbacks(library, tmp_path):
    calls, checkpoint = [], library.train.Checkpoint(v=library.Variable(1.0))

    def options():
        callbacks = [lambda path: calls.append(library.train.list_variables(path) and path), lambda: calls.append(0)]
        return library.train.CheckpointOptions(experimental_write_callbacks=callbacks)

    manager, prefix = library.train.CheckpointManager(checkpoint, str(tmp_path), 1), str(tmp_path / "c")
    paths = checkpoint.write(prefix, options()), checkpoint.save(prefix, options()), manager.save(options=options())
    assert calls == [item for path in paths for item in (path, 0)]


def test_tags_aliases_and_skipping_the_checkpoint(tmp_path):
    root = doubling()
    options = tf.saved_model.SaveOptions(extra_tags=["gpu"], function_aliases={"double": root.f})
    tf.saved_model.save(root, tmp_path, options=options)
    aliased = tensorflow.saved_model.LoadOptions(experimental_load_function_aliases=True)
    theirs = tensorflow.saved_model.load(str(tmp_path), ["serve", "gpu"], aliased)
    assert theirs.function_aliases["double"](3.0) == 6
    ours = tf.saved_model.load(tmp_path, options=tf.saved_model.LoadOptions(experimental_load_function_aliases=True))
    assert ours.function_aliases["double"](3.0) == 6
    (tmp_path / "variables/variables.index").unlink()
    loaded = tf.saved_model.load(tmp_path, options=tf.saved_model.LoadOptions(experimental_skip_checkpoint=True))
    with pytest.raises(tf.errors.FailedPreconditionError):
        loaded.f(3.0)
    loaded.v.assign(5.0)
    assert loaded.f(3.0) == 15


def test_skipping_slots(tmp_path):
    class Optimizer(AutoTrackable):
        def __init__(self, value):
            self.v, self.hidden = tf.Variable(value), {tf.Variable(value)}

        def get_slot_names(self):
            return ["m"]

        def get_slot(self, variable, name):
            return next(iter(self.hidden))

    path, target = tf.train.Checkpoint(o=Optimizer(1.0)).write(tmp_path / "c"), Optimizer(0.0)
    options = tf.train.CheckpointOptions(experimental_skip_slot_variables=True)
    tf.train.Checkpoint(o=target).restore(path, options).assert_consumed()
    assert [*map(float, [target.v, *target.hidden])] == [1, 0]


def test_refusals(tmp_path):
    for name in "experimental_debug_stripper", "experimental_image_format", "experimental_sharding_callback":
        with pytest.raises(tf.errors.UnimplementedError, match=name):
            tf.saved_model.save(doubling(), tmp_path, options=tf.saved_model.SaveOptions(**{name: True}))
    with pytest.raises(tf.errors.UnimplementedError, match="sharding_callback"):
        tf.train.Checkpoint().save(tmp_path / "c", tf.train.CheckpointOptions(experimental_sharding_callback=print))
    assert not any(tmp_path.iterdir())


def test_additions_to_a_version_1_model_are_refused(request, tmp_path):
    model = tf.saved_model.load(request.config.rootpath / "tests/released/saved_model_v1")
    model.extra = tf.Variable(1.0)
    with pytest.raises(tf.errors.UnimplementedError, match="extra"):
        tf.saved_model.save(model, tmp_path)


def test_a_custom_gradient_is_never_dropped_unnoticed(tmp_path):
    root = tf.Module()
    rounded = tf.custom_gradient(lambda x: (tf.round(x), lambda g: g.numpy()))
    root.f = tf.function(rounded, input_signature=[tf.TensorSpec([])])
    with pytest.raises(ValueError, match="experimental_custom_gradients=False"):
        tf.saved_model.save(root, tmp_path)
    tf.saved_model.save(root, tmp_path, options=tf.saved_model.SaveOptions(experimental_custom_gradients=False))
    x = tf.Variable(1.25)
    with tf.GradientTape() as tape:
        y = tf.saved_model.load(tmp_path).f(x)
    with pytest.raises(LookupError, match="neither saved nor registered"):
        tape.gradient(y, x)
    assert y == 1


def test_an_addition_that_the_owner_lacks_is_refused(tmp_path):
    path, layers = tf.train.Checkpoint(layers=[tf.Variable(1.0)]).write(tmp_path / "c"), []
    (checkpoint := tf.train.Checkpoint(layers=layers)).read(path)
    layers.append(tf.Variable(0.0))
    with pytest.raises(ValueError, match="earlier reference"):
        checkpoint.write(path)


def test_attributes_come_back_under_any_name(tmp_path):
    names = "variables trainable_variables graph prune _loader _number _edges _attributes _child _tags _watchers _saved"
    root = tf.train.Checkpoint()
    for number, name in enumerate(names.split()):
        setattr(root, name, {"v": tf.Variable(number)})
    for _ in range(2):
        tf.saved_model.save(root, tmp_path)
        root = tf.saved_model.load(tmp_path)
        assert [int(getattr(root, name)["v"]) for name in names.split()] == list(range(12))
