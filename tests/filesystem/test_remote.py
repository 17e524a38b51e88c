import io
import json
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

import numpy as np
import pytest

import tensorlet as tf
from tensorlet import errors, filesystem
from tensorlet.base import cancellation
from tensorlet.filesystem import progress
from tensorlet.filesystem.access import ENVIRONMENT_VARIABLE, FileAccess
from tensorlet.filesystem.remote import block_cache, retrying
from tests.absences import needs_fork
from tests.filesystem.servers import configured, free_ports
from tests.filesystem.web import forward, serving, static_files, unreliable_proxy

pytestmark = pytest.mark.usefixtures("quick_retries")


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(block_cache, "shared", block_cache.BlockCache(1000, 8000))


@pytest.mark.parametrize("place", ["ram", "memory", "s3", "gs"])
def test_a_published_model_runs(request, place, publish, check):
    publish(root := request.getfixturevalue(place))
    check(tf.saved_model.load(root))
    check(tf.load(f"{root}/"))
    assert ("weights/.ATTRIBUTES/VARIABLE_VALUE", [300_000]) in tf.train.list_variables(f"{root}/variables/variables")


def test_the_command_line_reads_and_writes_s3(s3, publish):
    publish(f"{s3}/model")
    filesystem.write_file(f"{s3}/x.json", '["b"]')
    arguments = ["run", f"{s3}/model", "--input", f"x={s3}/x.json", "--output", f"{s3}/y.npz", "--json", "--no-compile"]
    done = subprocess.run([sys.executable, "-m", "tensorlet", *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "") and json.loads(done.stdout)
    assert np.load(tf.io.gfile.GFile(f"{s3}/y.npz", "rb"))["y"].tolist() == [1]


def test_a_model_loads_through_a_proxy_that_drops_and_truncates(s3, s3_server, publish, check):
    publish(s3)
    with unreliable_proxy(s3_server) as (url, faults), configured("s3", endpoint_url=url):
        check(tf.load(s3))
    assert set(faults) == {None, "drop", "busy", "cut", "short"}


def test_access_to_one_prefix_is_enough(s3, s3_server, publish, check):
    inside = f"{s3.rpartition('/')[2]}/model/"

    def respond(request):
        allowed = inside in unquote(request.path)
        request.answer(*(forward(request, s3_server) if allowed else (403, {"Content-Length": 0})))

    publish(f"{s3}/model")
    with serving(respond) as url, configured("s3", endpoint_url=url):
        check(tf.load(f"{s3}/model"))


@needs_fork
def test_a_forked_child_reads_and_leaves_its_parents_open_file_alone(s3, tmp_path):
    script = """
import os, sys, tensorlet as tf
tf.filesystem.write_file(path := sys.argv[1], "content")
(file := tf.io.gfile.GFile(path, "w")).write("")
if not os.fork():
    sys.exit(tf.io.gfile.GFile(path).read() != "content")
assert os.wait()[1] == 0 and tf.io.gfile.GFile(path).read() == "content"
file.write("new")
file.close()
"""
    command, environment = [sys.executable, "-c", script, f"{s3}/file"], {**os.environ, "TMPDIR": str(tmp_path)}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=60)
    assert done.returncode == 0, done.stderr
    assert tf.io.gfile.GFile(f"{s3}/file").read() == "new"


def test_missing_denied_and_dead_are_three_errors(s3, s3_server, monkeypatch):
    monkeypatch.setattr(retrying, "ATTEMPTS", 3)
    filesystem.write_file(f"{s3}/saved_model.pb", b"x")
    for path in (f"{s3}/absent", "s3://absent-bucket/model"):
        with pytest.raises(errors.NotFoundError, match=path):
            tf.load(path)
    with configured("s3", key="other", secret="wrong"), pytest.raises(errors.PermissionDeniedError, match=s3):
        tf.load(s3)
    dead = f"http://127.0.0.1:{free_ports(1)[0]}"
    with configured("s3", endpoint_url=dead), pytest.raises(errors.UnavailableError, match=f"{s3}.*3 attempts"):
        tf.load(s3)


def test_a_cancelled_call_tries_no_more():
    token, attempts = cancellation.CancelToken(), []

    def fail():
        attempts.append(token.cancel())
        raise ConnectionResetError

    with token.entered(), pytest.raises(errors.CancelledError):
        retrying.retrying("a", fail)
    assert len(attempts) == 1


@pytest.mark.parametrize(
    ("status", "error"),
    [(404, "NotFound"), (403, "PermissionDenied"), (401, "Unauthenticated"), (503, "Unavailable")],
)
def test_web_errors(web, status, error):
    seen = []
    with serving(lambda request: (seen.append(request.command), request.answer(status))) as url:
        with pytest.raises(getattr(errors, f"{error}Error"), match="model"):
            tf.io.gfile.stat(f"{url}/model")
        assert seen.count("GET") == (retrying.ATTEMPTS if status == 503 else 1)
        with pytest.raises(getattr(errors, f"{error}Error")):
            tf.load(f"{url}/model")
    with pytest.raises(errors.UnavailableError):
        tf.load(f"{url}/model.zip")
    with pytest.raises(errors.UnimplementedError):
        filesystem.write_file(f"{url}/file", b"")


def test_a_denial_from_google_is_told_apart(gs):
    with (
        serving(lambda request: request.answer(403, {"Content-Length": 0})) as url,
        configured("gs", token="anon", endpoint_url=url),
        pytest.raises(errors.PermissionDeniedError),
    ):
        tf.load(gs)


@pytest.mark.parametrize("kind", [{}, {"ranges": False}, {"ranges": False, "sizes": False}, {"missing": 403}])
def test_a_model_on_a_web_server(web, model, check, small_blocks, kind):
    with static_files(model.parent, **kind) as url:
        check(tf.load(f"{url}/saved"))
        check(tf.saved_model.load(f"{url}/saved/"))


def test_a_graph_behind_a_signed_url(web, tmp_path):
    (tmp_path / "a b.pbtxt").write_text("node {name: 'x' op: 'Placeholder' attr {key: 'dtype' value {type: DT_FLOAT}}}")
    with static_files(tmp_path) as url:
        for query in ("", "?signature=a%2Fb"):
            assert list(tf.load(f"{url}/a b.pbtxt{query}").inputs) == ["x:0"]


def test_a_replaced_object_is_never_mixed_or_stale(s3, small_blocks):
    files, path = filesystem.for_path(s3), f"{s3}/file"
    files.write(path, [b"a" * 3000])
    old = files.new_random_access_file(path)
    assert old.read(0, 10) == b"a" * 10
    files.call(path, lambda store, name: store.pipe_file(name, b"b" * 3000))  # as another process would
    with pytest.raises(errors.AbortedError, match="replaced"):
        old.read(990, 20)
    assert files.read(path, 10) == b"b" * 10


def test_threads_share_a_remote_file(s3, small_blocks):
    data, files = random.Random(0).randbytes(12_345), filesystem.for_path(s3)
    files.write(f"{s3}/file", [data])
    file, starts = files.new_random_access_file(f"{s3}/file"), range(0, 13_000, 97)
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(lambda at: file.read(at, 700), starts)) == [data[at : at + 700] for at in starts]


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(memory, small_blocks, monkeypatch, terminal):
    filesystem.write_file(f"{memory}/weights", bytes(5000))
    screen = type("Screen", (io.StringIO,), {"isatty": lambda self: terminal})()
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    filesystem.for_path(memory).read(f"{memory}/weights")
    assert "Downloading weights" in screen.getvalue() if terminal else not screen.getvalue()


def test_a_missing_library_names_its_extra():
    script = "import sys, tensorlet; sys.modules['s3fs'] = None; tensorlet.load('s3://bucket/model')"
    assert "tensorlet[s3]" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr


def test_a_model_cannot_name_other_uris(monkeypatch):
    monkeypatch.setenv(ENVIRONMENT_VARIABLE, "/data:http://127.0.0.1:1/allowed:ram://other")
    access = FileAccess([root := "http://127.0.0.1:1/model"])
    for path in (f"{root}/assets/a", "http://127.0.0.1:1/allowed/a", "ram://other/a", "/data/a"):
        assert access.check(path) == path
    for path in ("2/a", "/../a", "/%2e%2E/a", "/..%5Ca", "/a?secret", "/.\t./a"):
        with pytest.raises(errors.PermissionDeniedError):
            access.check(root + path)
    for path in ("/other/a", "ram://model", f"zip://a::{root}/a.zip"):
        with pytest.raises(errors.PermissionDeniedError):
            access.check(path)
