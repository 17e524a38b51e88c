"""`tensorlet dropin install` and `uninstall`, with the real pip and wheels that are made here."""

import zipfile

import pytest

from tests.dropin.environments import Environment

DROPIN = ("-m", "tensorlet", "dropin")
PIP = ("-m", "pip", "--disable-pip-version-check")
VERSIONS = "import importlib.metadata as m, tensorflow as tf; print(tf.__version__, m.version('tensorflow'))"


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path / "environment", without=["tf_keras"])


def files(environment):
    return {path.relative_to(environment.packages) for path in environment.packages.rglob("*") if path.is_file()}


def pip_install(environment, name, version, requires=(), module=None):
    stem = f"{name.replace('-', '_')}-{version}"
    fields = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {one}" for one in requires)]
    with zipfile.ZipFile(path := environment.folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(["Metadata-Version: 2.1", *fields]))
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any")
        wheel.writestr(f"{stem}.dist-info/RECORD", "")
        if module:
            wheel.writestr(f"{module}/__init__.py", f"__version__ = 'real {version}'")
    return environment.run(*PIP, "install", "--no-index", path)


def test_it_meets_requirements_and_pip_removes_it(environment):
    before = files(environment)
    environment.run(*DROPIN, "install")
    assert environment.run("-c", VERSIONS) == "2.22.0 2.22.0"
    environment.run(*DROPIN, "install", "--version", "2.15", "--also", "TensorFlow_CPU", "--also", "ydf-tf")
    assert environment.run("-I", "-c", "import tensorflow_text, ydf_tf; print(ydf_tf.__name__)") == "ydf_tf"
    assert environment.run("-I", "-c", VERSIONS) == "2.15.0 2.15.0"
    assert environment.run("-m", "tensorlet.dropin", "-c", VERSIONS) == "2.15.0 2.15.0"
    said = pip_install(environment, "app", "1", ["tensorflow[and-cuda]==2.15.0", "tensorflow-cpu==2.15.0", "ydf-tf"])
    assert "already satisfied: h5py" in said and said.endswith("Successfully installed app-1")
    environment.run(*PIP, "uninstall", "--yes", "tensorflow", "app")
    assert files(environment) == before


def test_it_imports_in_any_way(environment):
    environment.run(*DROPIN, "install")
    program = """
        import concurrent.futures, importlib, importlib.util, os, pickle, sys
        assert importlib.util.find_spec("tensorflow")
        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            (tf,) = set(pool.map(importlib.import_module, ["tensorflow"] * 8))
        assert "numpy" not in sys.modules and "PYTHONPATH" not in os.environ
        import tensorflow.compat.v1 as v1, tensorlet, tensorlet.dropin
        assert tf.Tensor is v1.Tensor is tensorlet.Tensor and pickle.loads(pickle.dumps(tf)) is tf
        print(tensorlet.dropin.install(force=True), tf.reduce_sum([1, 2]).numpy())
    """
    assert environment.run("-c", program) == "True 3"
    (environment.folder / "borrowed/tensorlet").unlink()
    assert "pip uninstall tensorflow" in environment.run("-c", "import tensorflow", status=1)


@pytest.mark.parametrize("name", ["tensorflow", "tensorflow-cpu"])
def test_the_real_one_can_be_installed_over_it(environment, name):
    environment.run(*DROPIN, "install")
    pip_install(environment, name, "2.21.0", module="tensorflow")
    assert f"pip uninstall {name}`" in environment.run(*DROPIN, "install", status=2)
    assert environment.run(*DROPIN, "uninstall").startswith(
        "Removed" if name != "tensorflow" else "The stand-in is not"
    )
    assert environment.run("-c", "import tensorflow as tf; print(tf.__version__)") == "real 2.21.0"
    assert len(list(environment.packages.glob("tensorflow*"))) == 2


def test_refusals_change_nothing(environment):
    (environment.packages / "tensorflow.py").write_text("mine = 1")
    before = files(environment)
    assert "not Tensorlet's stand-in" in environment.run(*DROPIN, "install", status=2)
    assert "is not a version" in environment.run(*DROPIN, "install", "--version", "2\nName: x", status=2)
    assert "tensorflow-macos" in environment.run(*DROPIN, "install", "--also", "numpy", status=2)
    environment.run(*DROPIN, "uninstall")
    assert files(environment) == before


def test_an_interruption_at_any_step_is_mended(environment):
    program = """
        import itertools, os, sys
        from importlib import invalidate_caches, metadata
        from tensorlet.dropin import installing

        def finishes(step):
            if not (child := os.fork()):
                count = itertools.count()
                sys.addaudithook(lambda event, _: event == "os.rename" and next(count) == step and os._exit(9))
                installing.install("2.16", ["tensorflow-cpu"])
                os._exit(0)
            return os.waitpid(child, 0)[1] == 0

        folder = installing.packages_folder()
        for step in range(20):
            installing.install("2.15")
            if finishes(step):
                break
            invalidate_caches()
            assert (folder / "tensorflow.py").exists() and len(list(metadata.distributions(name="tensorflow"))) < 2
            installing.uninstall()
            assert os.listdir(folder) == ["borrowed.pth"]
        print(step)
    """
    assert environment.run("-c", program) == "7"
    assert environment.run("-c", VERSIONS) == "2.16.0 2.16.0"
