import uuid

import numpy as np
import pytest

from tensorlet import filesystem
from tensorlet.filesystem import publishing
from tensorlet.filesystem.remote import retrying
from tensorlet.saving.writing.folders import copy_files, files_under
from tests.filesystem.servers import configured, gs, gs_server, offline, s3, s3_server  # noqa: F401


@pytest.fixture
def local(tmp_path):
    return str(tmp_path / "root")


@pytest.fixture
def ram():
    yield (root := f"ram://{uuid.uuid4().hex}")
    filesystem.for_path(root).delete_recursively(root)


@pytest.fixture
def memory():
    """fsspec's own filesystem in memory stands for the schemes that have no adapter of their own."""
    yield (root := f"memory://{uuid.uuid4().hex}")
    filesystem.for_path(root).delete_recursively(root)


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(retrying, "FIRST_DELAY_SECONDS", 0.001)


@pytest.fixture
def web():
    """Lets `http://` reach loopback directly."""
    with offline(), configured("http"):
        yield


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """A SavedModel with a variable and a table, and an asset that is read on each call. `check` runs a loaded one."""
    import tensorflow

    folder = tmp_path_factory.mktemp("model")
    (folder / "words.txt").write_text("a\nb\nc\n")
    module = tensorflow.Module()
    module.weights = tensorflow.Variable(np.arange(300_000, dtype=np.float32))
    module.words = tensorflow.saved_model.Asset(folder / "words.txt")
    source = tensorflow.lookup.TextFileInitializer(module.words, tensorflow.string, -2, tensorflow.int64, -1)
    module.table = tensorflow.lookup.StaticHashTable(source, 299_999)

    @tensorflow.function(input_signature=[tensorflow.TensorSpec([None], tensorflow.string)])
    def call(x):
        return {"y": tensorflow.gather(module.weights, module.table[x]), "text": tensorflow.io.read_file(module.words)}

    tensorflow.saved_model.save(module, str(folder / "saved"), call)
    return folder / "saved"


@pytest.fixture
def check():
    def run(loaded):
        signature = loaded.signatures["serving_default"]
        del loaded
        outputs = signature(x=np.array([b"c", b"z"], object))
        assert (outputs["y"].numpy().tolist(), outputs["text"].numpy()) == ([2, 299_999], b"a\nb\nc\n")

    return run


@pytest.fixture
def publish(model):
    def run(folder, source=model):
        with publishing.publishing_model(folder) as staging:
            for name in ("assets", "variables", "saved_model.pb"):
                copy_files(files_under(str(source / name), name), staging)

    return run
