"""Where the libraries for S3, Google Cloud Storage and other stores do something else than their names suggest."""

import gzip
import json
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import fsspec
import pytest

import tensorlet as tf
from tensorlet import errors, filesystem
from tensorlet.filesystem.remote import retrying
from tensorlet.filesystem.remote.adapter import RemoteFileSystem
from tests.filesystem.servers import BUCKET, configured
from tests.filesystem.web import forward, read_body, serving

pytestmark = pytest.mark.usefixtures("quick_retries")
gfile = tf.io.gfile


@pytest.mark.parametrize("place", ["local", "ram", "memory", "s3", "gs"])
def test_a_name_is_a_name(request, place):
    gfile.makedirs(root := f"{request.getfixturevalue(place)}/run[1]")
    for bystander in ("a", "a1"):
        filesystem.write_file(f"{root}/{bystander}", "other")
    for name in ("a[1]", "a*", "a?", "a#3", "a?generation=3", "a?versionId=3"):
        filesystem.write_file(path := f"{root}/{name}", name)
        gfile.rename(path, f"{root}/b")
        gfile.copy(f"{root}/b", path)
        assert (gfile.listdir(root), gfile.GFile(path).read()) == (sorted(["a", "a1", "b", name]), name)
        gfile.remove(path)
        gfile.remove(f"{root}/b")
    assert [gfile.GFile(f"{root}/{name}").read() for name in gfile.listdir(root)] == ["other", "other"]


def test_a_name_is_not_parsed_as_a_url():
    files = RemoteFileSystem("ftp", {})
    with mock.patch.object(files, "connect", return_value=fsspec.get_filesystem_class("ftp")) as connect:
        assert files.locate("ftp://host/a?b=1#2\t")[1] == "/a?b=1#2\t"
    connect.assert_called_once_with({"host": "host"})


def s3_error(request, status, code):
    read_body(request)
    body = f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()
    request.answer(status, {"Content-Length": len(body)}, body)


def test_only_the_part_that_failed_is_sent_again(s3, s3_server, monkeypatch):
    monkeypatch.setattr("s3fs.core.calculate_chunksize", lambda *_, **__: 5 << 20)
    parts = Counter()

    def respond(request):
        parts.update(numbers := re.findall(r"partNumber=(\d+)", request.path))
        if numbers == ["2"] and parts["2"] == 1:
            return s3_error(request, 500, "InternalError")
        request.answer(*forward(request, s3_server))

    with serving(respond) as url, configured("s3", endpoint_url=url):
        filesystem.write_file(f"{s3}/file", bytes(10 << 20))
    assert parts == {"1": 1, "2": 2} and gfile.stat(f"{s3}/file").length == 10 << 20


@pytest.mark.parametrize("mode", ["w", "a", "w+"])
def test_a_failed_upload_keeps_the_local_copy(memory, mode, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(retrying, "ATTEMPTS", 2)
    (file := gfile.GFile(f"{memory}/file", mode)).write("hours of work")
    monkeypatch.setattr("fsspec.AbstractFileSystem.put_file", mock.Mock(side_effect=ConnectionResetError))
    with pytest.raises(errors.UnavailableError, match="kept in") as raised:
        file.close()
    (kept,) = tmp_path.iterdir()
    assert kept.read_text() == "hours of work" and raised.value.message.endswith(str(kept))


def test_files_that_are_open_at_exit_are_uploaded(s3, s3_server, tmp_path):
    script = """
import sys, tensorlet as tf
tf.kept = [tf.io.gfile.GFile(f"{sys.argv[1]}/{mode}", mode) for mode in ("w", "w+")]
tf.kept.append(tf.io.TFRecordWriter(f"{sys.argv[1]}/records", "GZIP"))
for file in tf.kept:
    file.write("half")
"""
    # Through the proxy each request needs a new connection, and so a look-up of the host's name.
    with serving(lambda request: request.answer(*forward(request, s3_server))) as url:
        environment = {**os.environ, "TMPDIR": str(tmp_path), "AWS_ENDPOINT_URL": url.replace("127.0.0.1", "localhost")}
        environment["FSSPEC_S3"] = json.dumps({"config_kwargs": {"connector_args": {"use_dns_cache": False}}})
        done = subprocess.run([sys.executable, "-c", script, s3], capture_output=True, env=environment, timeout=90)
    assert (done.returncode, done.stderr, os.listdir(tmp_path)) == (0, b"", [])
    assert [gfile.GFile(f"{s3}/{mode}").read() for mode in ("w", "w+")] == ["half", "half"]
    assert list(tf.compat.v1.io.tf_record_iterator(f"{s3}/records", "GZIP")) == [b"half"]


def test_an_expired_token(s3):
    with serving(lambda request: s3_error(request, 400, "ExpiredToken")) as url, configured("s3", endpoint_url=url):
        for action in (tf.load, gfile.exists, gfile.listdir, lambda path: filesystem.write_file(path, "")):
            with pytest.raises(errors.UnauthenticatedError, match="ExpiredToken"):
                action(f"{s3}/model")


@pytest.mark.parametrize("unpacks", [True, False])
def test_an_object_that_is_stored_packed(gs, gs_server, unpacks):
    """Google's server ignores a range if it unpacks the object, and else applies it to the packed bytes."""
    data = b"0123456789" * 1000
    filesystem.write_file(path := f"{gs}/file", gzip.compress(data))

    def respond(request):
        if unpacks:
            del request.headers["Range"]
        status, headers, body = forward(request, gs_server)
        if "alt=media" in request.path:
            body, headers = (gzip.decompress(body), {}) if unpacks else (body, {"Content-Encoding": "gzip"})
        elif status == 200:
            body, headers = json.dumps({**json.loads(body), "contentEncoding": "gzip"}).encode(), {}
        request.answer(status, {**headers, "Content-Length": len(body)}, body)

    with serving(respond) as url, configured("gs", token="anon", endpoint_url=url), gfile.GFile(path, "rb") as file:
        file.seek(9995)
        assert (file.read(), file.size(), filesystem.for_path(path).read(path)) == (b"56789", len(data), data)


def test_a_hierarchical_bucket_loses_its_deleted_folders(gs):
    """The emulator has no folders, so a stand-in for Google's control service keeps them."""
    from gcsfs.extended_gcsfs import ExtendedGcsFileSystem
    from google.api_core.exceptions import NotFound

    filesystem.write_file(f"{gs}/inner/file", "x")
    store, name = filesystem.for_path(gs).locate(gs)
    assert isinstance(store, ExtendedGcsFileSystem)
    folders = {f"projects/_/buckets/{BUCKET}/folders/{Path(name).name}{inner}" for inner in ("", "/inner")}

    async def get_folder(request, **_):
        if request.name not in folders:
            raise NotFound(request.name)
        return SimpleNamespace(create_time=None, update_time=None, metageneration=1)

    async def delete_folder(request, **_):
        folders.remove(request.name)

    service = SimpleNamespace(get_folder=get_folder, delete_folder=delete_folder)
    store._is_bucket_hns_enabled = mock.AsyncMock(return_value=True)
    store._get_control_plane_client = mock.AsyncMock(return_value=service)
    gfile.rmtree(gs)
    assert not folders and not gfile.exists(gs)


def test_a_state_file_has_no_password(memory):
    prefix = f"{memory.replace('://', '://me:SECRET@')}/model"
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        session.run(tf.compat.v1.Variable(1).initializer)
        tf.compat.v1.train.Saver().save(session, prefix)
    assert "SECRET" not in gfile.GFile(f"{os.path.dirname(prefix)}/checkpoint").read()
    assert tf.train.latest_checkpoint(os.path.dirname(prefix)) == prefix
    gfile.rmtree(os.path.dirname(prefix))
