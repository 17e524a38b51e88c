import pytest

import tensorlet as tf
from tensorlet.filesystem.access import FileAccess, saver_prefix
from tests.absences import needs_posix

pytestmark = needs_posix


@pytest.fixture
def access(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/link").symlink_to(tmp_path)
    return FileAccess([tmp_path / "model"])


def test_the_models_folder_may_be_read_only(access, tmp_path):
    assert access.check(bytes(tmp_path / "model/assets/../new")) == f"{tmp_path}/model/assets/../new"
    with pytest.raises(tf.errors.PermissionDeniedError, match="tried to write"):
        access.check(tmp_path / "model/new", write=True)


@pytest.mark.parametrize("name", ["other", "model2/file", "model/../other", "model/link/other"])
def test_the_rest_is_refused_until_opted_in(access, tmp_path, name, monkeypatch):
    path = f"{tmp_path}/{name}"
    with pytest.raises(tf.errors.PermissionDeniedError, match=r"set_allowed_paths.*TENSORLET_ALLOW_PATHS"):
        access.check(path)
    tf.config.set_allowed_paths([tmp_path])
    try:
        assert access.check(path) == path
    finally:
        tf.config.set_allowed_paths([])
    monkeypatch.setenv("TENSORLET_ALLOW_PATHS", str(tmp_path))
    assert access.check(path) == path


def test_a_savers_prefix_allows_only_its_checkpoint(access):
    with saver_prefix("/out", write=True):
        for name in ("", "_temp/part-00000-of-00001", ".part-00000-of-00001", "-00001-of-00002", "-?????-of-00002"):
            assert access.covers_checkpoint(f"/out{name}", write=True)
        for name in ("/other", "/out2", "/out/inner", "/out_temp/../other", "/out*", "/out\n"):
            assert not access.covers_checkpoint(name, write=False)
        with pytest.raises(tf.errors.PermissionDeniedError):
            access.check("/out")
    with saver_prefix("/out", write=False), saver_prefix("/out", write=True):
        assert access.covers_checkpoint("/out", write=False) and not access.covers_checkpoint("/out", write=True)
    assert not access.covers_checkpoint("/out", write=False)
