"""Each test runs programs in a virtual environment that has Tensorlet's dependencies, and no TensorFlow or Keras 3."""

import os
from pathlib import Path
from textwrap import dedent

import pytest

from tensorlet.dropin._additions import ADDITIONS
from tensorlet.dropin._private_paths import PRIVATE_MODULES, PRIVATE_NAMES
from tests.dropin.environments import Environment

PROJECT = Path(__file__).parents[2]
LAUNCHER = ("-m", "tensorlet.dropin")
IS_STAND_IN = "import tensorflow as tf, tensorlet; print(getattr(tf, 'Tensor', None) is tensorlet.Tensor)"


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("environment"), without=["keras"])


@pytest.fixture
def run(environment, tmp_path):
    def run(*arguments, path=None, status=0):
        printed = environment.run(*arguments, status=status, cwd=tmp_path, path=path, quietly=True)
        return printed if status else printed.split()

    return run


@pytest.fixture
def real(tmp_path):
    """A folder that holds a package named tensorflow."""
    (package := tmp_path / "installed/tensorflow").mkdir(parents=True)
    (package / "__init__.py").write_text("real = True")
    return package.parent


def test_add_ons_can_be_imported_for_their_ops(run):
    assert run(*LAUNCHER, "-c", "import tensorflow_text as a, tensorflow_decision_forests; print(a.__name__)") == [
        "tensorflow_text"
    ]
    assert "does not have the Python functions" in run(
        *LAUNCHER, "-c", "import tensorflow_text as text; text.BertTokenizer", status=1
    )


def test_there_is_no_tensorflow_until_it_is_asked_for(run):
    assert "No module named 'tensorflow'" in run("-c", "import tensorlet.dropin, tensorflow", status=1)


def test_imports(run):
    program = f"""
        import importlib.metadata, importlib.util, pickle, sys
        import tensorlet, tensorlet.dropin
        assert tensorlet.dropin.install() and tensorlet.dropin.install()
        assert importlib.util.find_spec("tensorflow").origin
        assert importlib.util.find_spec("tensorflow.absent") is None
        assert "tensorflow" not in [one.name for one in importlib.metadata.distributions()]
        import tensorflow as tf
        assert "numpy" not in sys.modules
        assert importlib.metadata.version("tensorflow") == tf.__version__ == tf.version.VERSION == "2.22.0"

        import tensorflow.compat.v1 as v1, tensorflow.compat.v2 as v2, tensorflow.io.gfile
        from tensorflow import *
        from tensorflow.config import list_logical_devices, threading
        from tensorflow.compat.v1.saved_model import tag_constants
        from tensorflow.errors import NotFoundError
        from tensorflow.raw_ops import AddV2
        assert v2.Tensor is Tensor is tensorlet.Tensor and NotFoundError is tensorlet.errors.NotFoundError
        assert v1.compat.v1.Session is v2.compat.v1.Session is tensorlet.compat.v1.Session
        assert v1.compat.v2.argmax is tf.argmax is not v1.argmax and v1.__version__ == tf.__version__
        assert float(v1.losses.absolute_difference([1.0], [3.0])) == 2 and type(v1.metrics.auc) is type(tf.argmax)
        assert tag_constants.SERVING == "serve" and tf.io.gfile is sys.modules["tensorflow.io.gfile"]
        assert tf.test.is_gpu_available() is v1.test.is_gpu_available() is False and tf.test.gpu_device_name() == ""
        assert tf.get_logger().name == "tensorflow" and "saved_model" in dir(tf)
        model = tf.saved_model.load({str(PROJECT / "examples/digits/model")!r})
        for shape in model.signatures["serving_default"].output_shapes.values():
            assert [size.value for size in shape.dims[1:]] == shape.as_list()[1:]
        assert pickle.loads(pickle.dumps(tf.constant(2))) == 2 and pickle.loads(pickle.dumps(tf.nn)) is tf.nn

        tf.added = tf.nn.relu = 1
        assert callable(tensorlet.nn.relu) and tensorlet.__version__ != tf.__version__
        for name in "added", "keras", "lite", "test", "python", "version":
            assert hasattr(tf, name) and not hasattr(tensorlet, name)
        tf.nn.absent
    """
    assert (
        run("-c", program, status=1)
        .splitlines()[-1]
        .startswith("AttributeError: Tensorlet does not implement tf.nn.absent")
    )


def test_placeholders(run):
    program = """
        import abc, inspect, typing
        import tensorflow as tf, tensorflow.keras.backend as K, tensorflow.lite as lite
        from tensorflow.estimator import Estimator, ModeKeys
        from tensorflow.keras.layers import Layer
        from tensorflow.python.ops.anything import at_all
        from tensorflow.compat.v1.profiler import ProfileOptionBuilder
        from tensorflow.data.experimental import SqlDataset, service
        from tensorflow.distribute.experimental.partitioners import Partitioner
        assert not hasattr(tf.data.experimental, "absent") and not hasattr(tf.profiler, "profile")

        def f(a: tf.data.Dataset | None, b: typing.Optional[Estimator], c: tf.data.Dataset[int]) -> list[Layer]: ...
        assert typing.get_type_hints(f)["c"] == tf.data.Dataset[int] and Layer is tf.keras.layers.Layer
        assert not isinstance(tf.constant(1), (tf.keras.Model, lite.Interpreter)) and inspect.isclass(Layer)

        @tf.keras.utils.register_keras_serializable(package="mine")
        class Mine(Layer, abc.ABC):
            pass
        assert issubclass(Mine, Layer) and not hasattr(Mine, "absent")
        K.clear_session()

        for use, words in [
            (Mine, "Mine cannot be made, as its base class tf.keras.layers.Layer is only a placeholder"),
            (tf.keras.models.load_model, "pip install keras"),
            (tf.compat.v1.keras.Model, "Keras"),
            (lite.Interpreter, "ai-edge-litert"),
            (at_all, "private"),
            (tf.compat.v1.profiler.profile, "tf.compat.v1.profiler.profile is only a placeholder"),
            (service.distribute, "tf.data.experimental.service.distribute is only a placeholder"),
            (lambda: list(ModeKeys), "Estimators"),
        ]:
            try:
                use()
            except NotImplementedError as error:
                print(words in str(error))
    """
    assert run(*LAUNCHER, "-c", program) == ["True"] * 8


def test_the_tables_name_real_things(run):
    names = [(path, name) for table in (PRIVATE_NAMES, ADDITIONS) for path in table for name in table[path]]
    program = f"""
        from importlib import import_module
        for path, name in {names}:
            assert "placeholder" not in repr(getattr(import_module(f"tensorflow.{{path}}".rstrip(".")), name))
        for path in {list(PRIVATE_MODULES)}:
            assert dir(import_module("tensorflow." + path))
        import tensorflow as tf
        from tensorflow.python.saved_model import tag_constants
        from tensorflow.python.trackable.autotrackable import AutoTrackable
        assert tf.python.framework.errors_impl.OpError is tf.errors.OpError and tag_constants.SERVING == "serve"
        assert isinstance(tf.saved_model.load({str(PROJECT / "examples/digits/model")!r}), AutoTrackable)
    """
    run(*LAUNCHER, "-c", program)


@pytest.mark.parametrize("way", [["app/main.py"], ["app"], ["-m", "app.main"], ["-c"]])
def test_a_program_sees_what_it_sees_under_python(run, tmp_path, way):
    source = "import sys; print(__name__, sys.argv, sys.path, globals().get('__file__', '')[-7:])"
    (tmp_path / "app").mkdir()
    for name in "main.py", "__main__.py":
        (tmp_path / "app" / name).write_text(source)
    arguments = [*way, *[source] * (way == ["-c"]), "-m", "--help"]
    assert run(*LAUNCHER, *arguments) == run(*arguments)


def test_exit_statuses(run):
    run(*LAUNCHER, "-c", "raise SystemExit(7)", status=7)
    assert "ZeroDivisionError" in run(*LAUNCHER, "-c", "1 / 0", status=1)
    assert "There is no file 'absent.py'" in run(*LAUNCHER, "absent.py", status=2)
    assert "usage" in run(*LAUNCHER, status=2)


def test_children_of_every_kind(run, tmp_path):
    source = """
        import multiprocessing, subprocess, sys
        import tensorflow

        def work():
            print(tensorflow.__version__, flush=True)

        if __name__ == "__main__":
            for method in multiprocessing.get_all_start_methods():
                child = multiprocessing.get_context(method).Process(target=work)
                child.start()
                child.join()
            grandchild = "import subprocess, sys; subprocess.run([sys.executable, '-c', sys.argv[1]])"
            subprocess.run([sys.executable, "-c", grandchild, "import tensorflow as tf; print(tf.__version__)"])
    """
    (tmp_path / "main.py").write_text(dedent(source))
    printed = run(*LAUNCHER, "main.py")
    assert len(printed) >= 2 and set(printed) == {"2.22.0"}
    assert os.listdir(tmp_path) == ["main.py"]


CHILD = "import subprocess, sys; subprocess.run([{}, '-c', {!r}], check=True)"


def test_an_existing_sitecustomize_still_runs_once(run, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("print('customised', flush=True); mine = 1")
    child = CHILD.format("sys.executable", "import sitecustomize; print(sitecustomize.mine); " + IS_STAND_IN)
    assert run(*LAUNCHER, "-c", child, path=tmp_path / "site") == ["customised", "customised", "1", "True"]


def test_another_python_is_left_alone(run, tmp_path):
    (other := Environment(tmp_path / "other")).packages.joinpath("borrowed.pth").unlink()
    probe = "import importlib.util; print(importlib.util.find_spec('tensorflow'))"
    assert run(*LAUNCHER, "-c", CHILD.format(repr(str(other.python)), probe)) == ["None"]


def test_a_real_tensorflow_is_hidden_only_on_request(run, real):
    both = f"{IS_STAND_IN}; sys.stdout.flush(); {CHILD.format('sys.executable', IS_STAND_IN)}"
    start = "import sys; from tensorlet.dropin import install; "
    assert run("-c", f"{start} print(install()); {both}", path=real) == ["False"] * 3
    assert run("-c", f"{start} print(install(force=True)); {both}", path=real) == ["True"] * 3
    assert run(*LAUNCHER, "-c", f"import sys; {both}", path=real) == ["True"] * 2
    assert run("-c", f"{start} install(); sys.path.append({str(real)!r}); {IS_STAND_IN}") == ["False"]
    assert "imported already" in run("-c", f"{start} import tensorflow; install(force=True)", path=real, status=1)


def test_a_leftover_folder_is_not_a_tensorflow(run, tmp_path):
    (tmp_path / "tensorflow").mkdir()
    assert run("-c", f"from tensorlet.dropin import install; install(); {IS_STAND_IN}") == ["True"]
