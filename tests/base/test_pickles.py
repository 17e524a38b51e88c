"""New pickles name one function of Tensorlet's, so that its modules can move."""

import copy
import io
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import tensorlet as tf
from tensorlet.base import errors, pickles

RELEASED = Path(__file__).parents[1] / "released"
KINDS = Path(__file__).with_name("kinds.txt")


class Layer(tf.Module):
    def __init__(self):
        super().__init__()
        self.w = tf.Variable([1.0, 2.0])
        self.me, self.shared = self, [self.w, self.w]


class Descent(tf.optimizers.SGD):
    pass


class OwnError(tf.errors.NotFoundError):
    pass


class Reduced(tf.Module):
    def __reduce__(self):
        return str, ("its own way",)


def named(value, protocol=None):
    """Tensorlet's names in a pickle of the value."""
    found = set()

    class Listing(pickle.Unpickler):
        def find_class(self, module, name):
            found.add(f"{module}.{name}")
            return super().find_class(module, name)

    Listing(io.BytesIO(pickle.dumps(value, protocol))).load()
    return {name for name in found if name.startswith("tensorlet")}


@pytest.mark.parametrize("name", ["model", "model_v1", "frozen", "functions", "objects", "values"])
def test_models_objects_and_values_name_only_the_entry_point(name):
    parts = pickle.loads((RELEASED / "pickles" / f"{name}.pickle").read_bytes())
    if name == "model":
        parts["signatures"] = parts["model"].signatures
    assert named(parts) == {"tensorlet._unpickle"}


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_so_do_the_rest_in_every_protocol(protocol, tmp_path):
    codes = range(1, 17)
    with pytest.raises(ValueError) as splits:
        tf.RaggedTensor.from_row_splits([1], [1, 0])
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(tf.range(999), tf.range(999)), -1)
    table.lookup(tf.range(999))
    values = [
        [errors.exception_type_from_error_code(code)(None, None, "") for code in codes],
        [splits.value, tf.errors.OpError(None, None, "", 3)],
        [table, tf.TensorArraySpec([2]), tf.random.Generator.from_seed(1, tf.random.Algorithm.PHILOX)],
        [getattr(tf, name)() for name in dir(tf) if name.endswith("_initializer")],
        [tf.initializers.GlorotUniform(), tf.initializers.HeNormal()],
        tf.train.CheckpointManager(tf.train.Checkpoint(w=tf.Variable(1)), tmp_path, 1),
    ]
    assert named(values, protocol) == {"tensorlet._unpickle"}


def test_functions_go_by_their_public_names():
    """Which of a function's several names that is depends on which was used first."""
    assert named(tf.nn.crelu) <= {"tensorlet.nn.crelu", "tensorlet.compat.v1.nn.crelu"}
    assert pickle.loads(pickle.dumps(tf.nn.swish)) is tf.nn.silu


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))], ids=["deep", "pickle"])
def test_subclasses_cycles_and_shared_parts(clone):
    originals = Layer(), Descent(0.5), OwnError(None, None, "gone")
    layer, descent, error = clone(originals)
    assert [type(layer), type(descent), type(error)] == [Layer, Descent, OwnError] and error.message == "gone"
    assert layer.me is layer and layer.shared[0] is layer.shared[1] is layer.w
    descent.apply_gradients([(tf.ones(2), layer.w)])
    assert (layer.w.numpy().tolist(), originals[0].w.numpy().tolist()) == ([0.5, 1.5], [1, 2])
    assert clone(Reduced()) == "its own way" and clone(tf.bfloat16) is tf.bfloat16
    module = tf.Module()
    module.me = module
    assert (other := clone(module)).me is other is not module


def test_a_shallow_copy_shares_its_parts():
    module = tf.Module()
    module.w = tf.Variable(1)
    assert type(other := copy.copy(module)) is tf.Module and other is not module and other.w is module.w


@pytest.mark.parametrize(("version", "kind"), [(pickles.VERSION + 1, "TensorShape"), (pickles.VERSION, "Later")])
def test_a_newer_pickle_is_refused(version, kind):
    with pytest.raises(pickle.UnpicklingError, match=f"A newer Tensorlet .*{kind}, format {version}.* Upgrade"):
        pickle.loads(f"ctensorlet\n_unpickle\n(I{version}\nV{kind}\ntR.".encode())


def test_every_kind_is_recorded_and_found():
    """Add new kinds to kinds.txt, and never remove one."""
    assert sorted(pickles.kinds()) == KINDS.read_text().split()
    assert all(callable(tf._unpickle(1, kind)) for kind in pickles.kinds())


def test_an_unpickled_tensor_is_whole_in_a_new_process():
    code = "import pickle, sys; print(int(pickle.load(sys.stdin.buffer)[1] * 2))"
    child = subprocess.run([sys.executable, "-c", code], input=pickle.dumps(tf.constant([3, 4])), capture_output=True)
    assert child.stdout == b"8\n", child.stderr.decode()


def test_an_old_pickle_opens_while_another_thread_imports():
    """A finder that imported would hold the lock on all imports, which the other thread needs to finish its own."""
    code = """
import pickle, sys, threading, time, tensorlet

inside = threading.Event()

def linger(frame, *_):
    if frame.f_code.co_name == "_find_and_load_unlocked" and frame.f_locals["name"] == "tensorlet.base.moved":
        inside.set()
        time.sleep(0.2)

def load():
    sys.settrace(linger)
    import tensorlet.saving.writing

threading.Thread(target=load).start()
inside.wait()
print(pickle.loads(b"ctensorlet.core.errors\\nNotFoundError\\n.").__name__)
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=30).stdout == b"NotFoundError\n"
