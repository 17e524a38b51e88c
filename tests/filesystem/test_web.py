"""What RFC 9110 lets a server do, and the secrets in its URLs."""

import gzip
import itertools
import json
import pickle
import random
import shutil
import ssl
import time
import traceback
from email.utils import formatdate
from pathlib import Path
from types import SimpleNamespace

import pytest

import tensorlet as tf
from tensorlet import cli, errors, filesystem
from tensorlet.base import settings
from tensorlet.base.redaction import distinct, redacted
from tensorlet.filesystem.remote import block_cache, retrying
from tests.absences import require
from tests.filesystem.web import serving, static_files

pytestmark = pytest.mark.usefixtures("quick_retries", "web")

DATA = random.Random(0).randbytes(5000)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(block_cache, "shared", block_cache.BlockCache(1000, 8000))


def send(request, body, marks, most=10**9):
    headers, status = dict(marks), 200
    if "Range" in request.headers:
        first, last = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
        last = min(last, first + most - 1, len(body) - 1)
        headers["Content-Range"], body, status = f"bytes {first}-{last}/{len(body)}", body[first : last + 1], 206
    request.answer(status, {**headers, "Content-Length": len(body)}, body)


def read_in_pieces(url):
    with tf.io.gfile.GFile(url, "rb") as file:
        assert b"".join(iter(lambda: file.read(700), b"")) == DATA
    reader = filesystem.for_path(url).new_random_access_file(url)
    assert [reader.read(start, 10) for start in (4000, 0, 2995)] == [DATA[4000:4010], DATA[:10], DATA[2995:3005]]


def test_a_range_may_come_in_parts():
    whole = []

    def respond(request):
        whole.extend([request] if request.command == "GET" and "Range" not in request.headers else [])
        send(request, DATA, {"ETag": '"a"'}, most=300)

    with serving(respond) as url:
        read_in_pieces(f"{url}/file")
    assert not whole


def dated(number):
    return formatdate(10**9 + number, usegmt=True)


@pytest.mark.parametrize(
    "marks",
    [
        lambda number: {"ETag": '"a"', "Last-Modified": dated(number)},
        lambda number: {"ETag": f'"replica{number % 2}"', "Last-Modified": dated(number % 2)},
        lambda number: {"ETag": f'"replica{number % 7}"'},
        lambda number: {},
    ],
)
def test_replicas_serve_one_file(marks, model, check):
    numbers = itertools.count()

    def respond(request):
        path = model / request.path.lstrip("/")
        if request.path == "/file" or path.is_file():
            return send(request, DATA if request.path == "/file" else path.read_bytes(), marks(next(numbers)))
        request.answer(404)

    with serving(respond) as url:
        read_in_pieces(f"{url}/file")
        check(tf.load(url))


@pytest.mark.parametrize("header", ["ETag", "Last-Modified", "X-Nothing"])
@pytest.mark.parametrize("size", [5000, 1500])
def test_a_replaced_file_is_never_mixed(header, size):
    now = SimpleNamespace(body=DATA, number=0)
    with serving(lambda request: send(request, now.body, {header: dated(now.number)})) as url:
        files = filesystem.for_path(url)
        old = files.new_random_access_file(url)
        assert old.read(0, 10) == DATA[:10]
        now.body, now.number = bytes(size), 1
        with pytest.raises(errors.AbortedError, match="replaced"):
            old.read(1200, 10)
        assert files.read(url) == bytes(size)


def test_a_server_that_packs_whatever_is_asked():
    packed = gzip.compress(DATA)
    headers = {"Content-Encoding": "gzip", "Content-Length": len(packed)}
    with serving(lambda request: request.answer(200, headers, packed)) as url:
        read_in_pieces(url)
        assert (tf.io.gfile.stat(url).length, filesystem.for_path(url).read(url, 3)) == (len(DATA), DATA[:3])


@pytest.mark.parametrize("headers", [{"Retry-After": "1"}, {"Retry-After": dated(1), "Date": dated(0)}])
def test_a_server_is_left_alone_for_as_long_as_it_asks(headers):
    times = []

    def respond(request):
        times.append(time.monotonic())
        request.answer(429, headers) if len(times) == 1 else send(request, DATA, {})

    with serving(respond) as url:
        assert tf.io.gfile.stat(url).length == len(DATA)
    assert times[1] - times[0] >= 1


def test_a_long_pause_is_not_waited_for():
    with (
        serving(lambda request: request.answer(503, {"Retry-After": 86400})) as url,
        pytest.raises(errors.UnavailableError, match="pause of 86,400 s"),
    ):
        tf.io.gfile.stat(url)


@pytest.mark.parametrize(
    ("status", "headers", "error", "text"),
    [
        (405, {}, errors.UnimplementedError, "405"),
        (407, {}, errors.UnauthenticatedError, "407"),
        (418, {}, errors.UnknownError, "418"),
        (451, {}, errors.PermissionDeniedError, "451"),
        (300, {}, errors.UnknownError, "300"),
        (302, {"Location": "/again"}, errors.UnknownError, "redirects in a loop"),
    ],
)
def test_a_refusal_is_not_a_missing_file(status, headers, error, text):
    with serving(lambda request: request.answer(status, headers)) as url:
        for action in (tf.io.gfile.exists, tf.load):
            with pytest.raises(error, match=text):
                action(f"{url}/model")


def test_an_untrusted_certificate_is_not_a_missing_file():
    require("trustme")
    import trustme

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    with (
        serving(lambda request: send(request, DATA, {}), context) as url,
        pytest.raises(errors.UnauthenticatedError, match="certificate is not trusted"),
    ):
        tf.io.gfile.exists(url)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://h/a.zip?X-Amz-Signature=1&b=2; Access is denied", "https://h/a.zip?...; Access is denied"),
        ("at 'http://h/a b.pb?token'. Next?", "at 'http://h/a b.pb?...'. Next?"),
        ('http://h/a?as=inline; name="b c"&sig=1 and http://h/b?sig=2.', "http://h/a?... and http://h/b?...."),
        ("zip://1::https://me:p@ss@h:80/a?s=1", "zip://1::https://...@h:80/a?..."),
        ("https://token@h/a sftp://me:wo/r?d@h/a", "https://...@h/a sftp://...@h/a"),
        ("az://c/model?sv=1&sig=2", "az://c/model?..."),
        *[(text, text) for text in ("s3://b/a?.txt", "http://h:80/a@b", "abfs://c@account/a", "zip://a::b@c.zip")],
    ],
)
def test_redaction(text, shown):
    assert redacted(text) == redacted(shown) == shown
    assert distinct(distinct(text)) == distinct(text)


def signed(url, name):
    return f"{url.replace('://', '://me:SECRET@')}/{name}?expires=1&signature=SECRET"


def everything_in(error):
    chained = error.__cause__ or error.__context__
    return "".join(traceback.format_exception_only(error)) + repr(error) + (everything_in(chained) if chained else "")


@pytest.mark.parametrize("status", [200, 302, 403, 404, 503])
def test_no_error_shows_a_secret(status, monkeypatch):
    monkeypatch.setattr(retrying, "ATTEMPTS", 2)
    actions = [tf.load, tf.saved_model.load, tf.train.load_checkpoint, tf.compat.v1.train.import_meta_graph]
    actions += [tf.io.gfile.listdir, tf.io.gfile.remove, lambda path: tf.load(f"zip://a::{path}")]
    headers = {"Location": "/elsewhere?signature=SECRET", "Content-Length": 4}
    with serving(lambda request: request.answer(status, headers, b"PK\x03\x04")) as url:
        for action in actions:
            with pytest.raises((errors.OpError, OSError)) as raised:
                action(signed(url, "model.zip"))
            assert "SECRET" not in everything_in(raised.value) and "model.zip" in str(raised.value)


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as ended:
        cli.main([str(argument) for argument in arguments])
    printed = "".join(capsys.readouterr())
    assert "SECRET" not in printed
    return ended.value.code, printed


def test_nothing_that_is_shown_or_written_has_a_secret(tmp_path, model, capsys, monkeypatch):
    monkeypatch.setattr(settings, "compile", True)  # which `show` switches off
    (served := tmp_path / "served").mkdir()
    shutil.make_archive(served / "model", "zip", model)
    nodes = [("name: 'x' op: 'Placeholder'", "dtype"), ("name: 'y' op: 'Neg' input: 'x'", "T")]
    lines = [f"node {{{node} attr {{key: '{key}' value {{type: DT_FLOAT}}}}}}" for node, key in nodes]
    (served / "graph.pbtxt").write_text("\n".join(lines))
    (served / "rows.jsonl").write_text('{"x": "a"}\n{"x": "b"}\n{\n')
    (out := tmp_path / "out").mkdir()
    with static_files(served) as url:
        for path in (signed(url, "model.zip"), signed(url, "graph.pbtxt"), signed(url, "graph.pbtxt").split("?")[0]):
            assert "SECRET" not in repr(loaded := tf.load(path)) and b"SECRET" not in pickle.dumps(loaded)
            for options in ([], ["--json"], ["--graph", out / f"{len(path)}.svg"]):
                assert run(capsys, "show", path, *options)[0] == 0
        assert run(capsys, "show", signed(url, "absent"), "--json")[0] == 2
        (module := tf.Module()).words = tf.saved_model.Asset(signed(url, "rows.jsonl"))
        tf.saved_model.save(module, str(out / "saved"))
        rows = [signed(url, "rows.jsonl") + suffix for suffix in ("1", "2")]
        job = ["predict", signed(url, "model.zip"), *rows, "--output", out / "scores", "--select", "y"]
        assert run(capsys, *job)[0] == 2
        for _ in range(2):
            status, printed = run(capsys, *job, "--on-error", "reject")
            assert status == 0, printed
    written = [path for path in out.rglob("*") if path.is_file()]
    assert not [path for path in written if "SECRET" in path.name or b"SECRET" in path.read_bytes()]
    scores = [json.loads(line) for path in out.glob("scores/part-*") for line in Path(path).read_text().splitlines()]
    assert len({row["file"] for row in scores}) == 2 and len(scores) == 4
