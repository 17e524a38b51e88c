"""Version folders, policies, labels and changes of config."""

import shutil
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.protobuf import text_format

import tensorlet as tf
from benchmarks.serving.processes import eventually
from benchmarks.serving.soak import soak
from tensorlet.saving.targets import loader_of
from tensorlet.serving import engine, protocol
from tests.absences import needs_linux
from tests.filesystem.servers import s3, s3_server  # noqa: F401
from tests.serving.support import Gated, refused, running, save, save_version

WEIGHTS = "variables/variables.data-00000-of-00001"


def config(base, more="", name="m"):
    return f'model_config_list {{ config {{ name: "{name}" base_path: "{base.as_posix()}" {more} }} }}'


def available(server):
    return {number for number, (state, _) in server.states("m").items() if state == "AVAILABLE"}


@needs_linux
def test_clients_notice_nothing_while_versions_change():
    found = soak(changes=6, clients=16, hidden=32, pause=0.1, flags=["--enable_batching"])
    assert (found.faults, found.compiles) == ([], [])
    assert found.versions == found.good == {1, 2, 3, 4, 5, 7}


def test_an_old_version_is_freed_and_can_come_back(tmp_path, monkeypatch):
    loaders = []
    monkeypatch.setattr(
        engine, "loader_of", lambda model: loaders.append(weakref.ref(loader_of(model))) or loader_of(model)
    )
    save_version(tmp_path, 1)
    with running(model_base_path=tmp_path) as server:
        assert server.version_answering() == 1
        second = save_version(tmp_path, 10)
        eventually(lambda: loaders[0]() is None)
        assert server.states("m") == {10: ("AVAILABLE", ""), 1: ("END", "")}
        assert (server.version_answering(), server.version_answering("m/versions/1")) == (10, 404)
        second.rename(tmp_path / "withdrawn")
        eventually(lambda: server.version_answering() == 1)


def test_an_old_version_finishes_its_requests(tmp_path):
    (tmp_path / "1").mkdir()
    with running(model := Gated(), model_base_path=tmp_path) as server, ThreadPoolExecutor() as pool:
        future = pool.submit(server.http, "/v1/models/m:predict", {"inputs": [4]})
        try:
            eventually(lambda: model.shapes)
            (tmp_path / "2").mkdir()
            eventually(lambda: server.states("m") == {2: ("AVAILABLE", ""), 1: ("UNLOADING", "")})
        finally:
            model.open()
        assert future.result() == (200, {"outputs": [8]})
        eventually(lambda: server.states("m")[1][0] == "END")


def test_a_broken_version_is_tried_again_while_an_older_one_serves(tmp_path, capsys):
    save_version(tmp_path, 1)
    (save_version(tmp_path, 2) / WEIGHTS).rename(tmp_path / "weights")
    with running(model_base_path=tmp_path, max_num_load_retries=2, load_retry_interval_micros=1000) as server:
        eventually(lambda: server.states("m")[2][0] == "END")
        assert "variables.data" in server.states("m")[2][1] and server.version_answering() == 1
        assert capsys.readouterr().err.count("version 2 failed to load") == 3
        (tmp_path / "weights").rename(tmp_path / "2" / WEIGHTS)
        eventually(lambda: server.version_answering() == 2)


def test_assets_that_arrive_late(tmp_path):
    (tmp_path / "words").write_text("a\nb\n")
    module, base = tf.Module(), tmp_path / "m"
    module.table = tf.lookup.StaticHashTable(
        tf.lookup.TextFileInitializer(str(tmp_path / "words"), tf.string, -2, tf.int64, -1), -1
    )
    save(tmp_path / "draft", module, serving_default=(module.table.lookup, tf.TensorSpec([None], tf.string)))
    (tmp_path / "draft/assets/words").unlink()
    save_version(base, 1)
    (tmp_path / "draft").rename(base / "2")
    with running(model_base_path=base) as server:
        assert "words" in server.states("m")[2][1] and server.version_answering() == 1
        for text, number in (("a\n", -1), ("a\nb\n", 1)):
            (base / "2/assets/words").write_text(text)
            eventually(lambda n=number: server.http("/v1/models/m:predict", {"inputs": ["b"]})[1] == {"outputs": [n]})


def test_it_keeps_serving_when_its_folder_goes(tmp_path, capsys):
    save_version(tmp_path / "m", 1)
    with running(model_base_path=tmp_path / "m") as server:
        (tmp_path / "m/1").rename(tmp_path / "1")
        eventually(lambda: "no numbered version folder" in capsys.readouterr().err)
        (tmp_path / "m").rmdir()
        eventually(lambda: "Model m" in capsys.readouterr().err)
        assert server.version_answering() == 1


@pytest.mark.parametrize("scheme", ["ram", "s3"])
def test_versions_on_another_filesystem(tmp_path, request, scheme):
    def upload(number):
        folder = save_version(tmp_path, number)
        for path in filter(lambda path: path.is_file(), folder.rglob("*")):
            target = f"{base}/{path.relative_to(tmp_path).as_posix()}"
            tf.io.gfile.makedirs(target.rpartition("/")[0])
            tf.io.gfile.copy(str(path), target)

    base = request.getfixturevalue("s3") if scheme == "s3" else f"ram://{tmp_path.name}"
    upload(1)
    with running(model_base_path=base) as server:
        upload(2)
        eventually(lambda: server.version_answering() == 2)
    tf.io.gfile.rmtree(base)


def test_policies_and_labels_from_a_polled_file(tmp_path, capsys):
    def change(more):
        (tmp_path / "draft.config").write_text(config(tmp_path, more))
        (tmp_path / "draft.config").replace(tmp_path / "models.config")

    for number in (1, 2, 3):
        save_version(tmp_path, number)
    change("model_version_policy { latest { num_versions: 2 } } version_labels { key: 'stable' value: 2 }")
    with running(model_config_file=tmp_path / "models.config", model_config_file_poll_wait_seconds=0.02) as server:
        assert (available(server), server.version_answering("m/labels/stable")) == ({2, 3}, 2)
        for text, complaint in (("version_labels { key: 'stable' value: 1 }", "not available"), ("oops", "oops")):
            change(text)
            eventually(lambda complaint=complaint: complaint in capsys.readouterr().err)
            assert (available(server), server.version_answering("m/labels/stable")) == ({2, 3}, 2)
        change("model_version_policy { all {} } version_labels { key: 'stable' value: 3 }")
        eventually(lambda: available(server) == {1, 2, 3})
        assert server.version_answering("m/labels/stable") == 3
        change("model_version_policy { specific { versions: 1 versions: 2 } }")
        eventually(lambda: available(server) == {1, 2})
        assert (server.version_answering(), server.version_answering("m/labels/stable")) == (2, 400)


def test_reloading_over_the_network(tmp_path):
    def reload(text):
        request = protocol.ReloadConfigRequest(config=text_format.Parse(text, protocol.ModelServerConfig()))
        return server.call("HandleReloadConfigRequest", request, service="ModelService")

    first, second = save_version(tmp_path / "a", 1).parent, save_version(tmp_path / "b", 1, adds=5).parent
    flags = {"enable_config_reload": True, "allow_version_labels_for_unavailable_models": True}
    with running(model_base_path=first, file_system_poll_wait_seconds=0, **flags) as server:
        reload(config(second))
        assert server.version_answering() == 5
        reload(config(first, "version_labels { key: 'new' value: 1 }", name="other"))
        assert (server.version_answering("other/labels/new"), server.version_answering()) == (1, 404)
        with refused("FAILED_PRECONDITION", "not available"):
            reload(config(first, "version_labels { key: 'new' value: 2 }", name="other"))
        with refused("UNIMPLEMENTED", "logging_config"):
            reload(config(first, "logging_config {}"))
        with refused("NOT_FOUND", "absent"):
            reload(config(tmp_path / "absent"))


def test_it_waits_for_a_first_version_and_gives_up_on_a_hopeless_one(tmp_path, capsys):
    def answer():
        with running(model_base_path=tmp_path, max_num_load_retries=0) as server:
            return server.version_answering()

    with ThreadPoolExecutor() as pool:
        future = pool.submit(answer)
        eventually(lambda: "no numbered version folder" in capsys.readouterr().err)
        save_version(tmp_path, 4)
        assert future.result() == 4
    shutil.rmtree(tmp_path / "4/variables")
    with pytest.raises(tf.errors.NotFoundError, match="variables"):
        answer()
