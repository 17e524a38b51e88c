import gc
import gzip
import io
import json
import os
import random
import shutil
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pytest

import tensorlet as tf
from tensorlet import errors
from tensorlet.base import settings
from tensorlet.cli import main
from tensorlet.filesystem import archives
from tests.filesystem.web import static_files


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def pack(model, path, kind, nested=True):
    place = (model.parent, model.name) if nested else (model,)
    return shutil.move(shutil.make_archive(str(path.parent / "packed"), kind, *place), str(path))


def tar_of(path, *entries):
    with tarfile.open(path, "w:gz") as archive:
        for name, fields in entries:
            info = tarfile.TarInfo(name)
            for field, value in fields.items():
                setattr(info, field, value)
            archive.addfile(info, io.BytesIO(bytes(info.size)))
    return path


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(("name", "kind"), [("m.tar.gz", "gztar"), ("m.tar", "tar"), ("m.zip", "zip"), ("1", "zip")])
def test_loading(tmp_path, model, check, name, kind, nested):
    path = pack(model, tmp_path / name, kind, nested)
    check((tf.load if nested else tf.saved_model.load)(path))


def test_the_copy_lasts_as_long_as_a_signature(tmp_path, temporary, model):
    signature = tf.load(pack(model, tmp_path / "m.zip", "zip")).signatures["serving_default"]
    gc.collect()
    assert signature(x=["a"])["text"].numpy() == b"a\nb\nc\n"
    del signature
    gc.collect()
    assert not os.listdir(temporary)


def test_remote_archives(tmp_path, model, check, s3, web, capsys, monkeypatch):
    tf.io.gfile.copy(pack(model, tmp_path / "m.tgz", "gztar"), f"{s3}/m.tgz")
    check(tf.load(f"{s3}/m.tgz"))
    with static_files(tmp_path, ranges=False, sizes=False) as url:
        check(tf.saved_model.load(f"{url}/m.tgz?format=compressed"))
    monkeypatch.setattr(settings, "compile", True)  # which the command switches off
    with pytest.raises(SystemExit, match="0"):
        main(["show", f"{s3}/m.tgz", "--json"])
    assert json.loads(capsys.readouterr().out)["path"] == f"{s3}/m.tgz"


def test_checkpoints_and_several_models(tmp_path, model, check):
    reader = tf.load(pack(model / "variables", tmp_path / "c.zip", "zip"))
    gc.collect()
    assert reader.get_tensor("weights/.ATTRIBUTES/VARIABLE_VALUE")[5] == 5
    for name in ("1", "2"):
        shutil.copytree(model, tmp_path / "versions" / name)
    path = pack(tmp_path / "versions", tmp_path / "m.zip", "zip", nested=False)
    with pytest.raises(errors.InvalidArgumentError, match="several models: 1, 2"):
        tf.load(path)
    check(tf.load(f"zip://2::{path}"))


@pytest.mark.parametrize(("scheme", "kind"), [("zip", "zip"), ("tar", "gztar")])
def test_members_are_files(tmp_path, ram, model, scheme, kind):
    gfile = tf.io.gfile
    gfile.copy(pack(model, tmp_path / "packed.bin", kind), archive := f"{ram}/archive")
    assert gfile.listdir(f"{scheme}://::{archive}") == ["saved"]
    (words,) = gfile.glob(f"{scheme}://*/assets/*.txt::{archive}")
    assert words == gfile.join(f"{scheme}://saved::{archive}", "assets", "words.txt")
    assert gfile.GFile(words).read() == "a\nb\nc\n" and not gfile.exists(f"{scheme}://absent::{archive}")
    with pytest.raises(errors.UnimplementedError):
        gfile.remove(words)


def test_nothing_escapes(tmp_path, temporary):
    outside = str(tmp_path / "escaped")
    names = ["../../escaped", "a/../../../escaped", outside, "..\\..\\escaped", "C:/escaped"]
    links = [{"type": kind, "linkname": outside} for kind in (tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE)]
    for entry in [*((name, {}) for name in names), *(("link", link) for link in links)]:
        with pytest.raises(errors.InvalidArgumentError, match=r"bad\.tgz is refused"):
            tf.load(tar_of(tmp_path / "bad.tgz", entry, ("link", {"size": 1})))
    (link := zipfile.ZipInfo("link")).external_attr = 0o120777 << 16
    for entry in [*names, link]:
        with zipfile.ZipFile(tmp_path / "bad.zip", "w") as archive:
            archive.writestr(entry, outside)
        with pytest.raises(errors.InvalidArgumentError, match=r"bad\.zip is refused"):
            tf.load(tmp_path / "bad.zip")
    assert not os.path.lexists(outside) and not os.listdir(temporary)


def test_limits(tmp_path, monkeypatch):
    (huge := tarfile.TarInfo("huge")).size = 1 << 40
    (tmp_path / "a.tgz").write_bytes(gzip.compress(huge.tobuf()))
    with pytest.raises(errors.ResourceExhaustedError, match=archives.LIMIT_VARIABLE):
        tf.load(tmp_path / "a.tgz")
    with pytest.raises(errors.DataLossError, match="header"):
        tf.load(tar_of(tmp_path / "a.tgz", ("a" * (5 << 20), {})))
    three = tar_of(tmp_path / "a.tgz", *((name, {"size": 10}) for name in "abc"))
    with pytest.raises(errors.NotFoundError, match=r"no model at .*a\.tgz.*a, b, c"):
        tf.load(three)
    monkeypatch.setattr(archives, "MAX_ENTRIES", 2)
    with pytest.raises(errors.ResourceExhaustedError, match="2 entries"):
        tf.load(three)
    monkeypatch.setenv(archives.LIMIT_VARIABLE, "19")
    with pytest.raises(errors.ResourceExhaustedError, match="19 bytes"):
        tf.load(three)


@pytest.mark.parametrize("kind", ["gztar", "bztar", "zip"])
def test_damage_is_an_error_or_harmless(tmp_path, model, kind):
    pack(model / "assets", path := tmp_path / "archive", kind)
    whole, rng = path.read_bytes(), random.Random(0)
    for at in range(4, len(whole), 3):
        for damaged in (whole[:at], whole[:at] + rng.randbytes(1) + whole[at + 1 :]):
            path.write_bytes(damaged)
            folder = archives.TemporaryFolder()
            try:
                archives.unpack(archives.LOCAL, str(path), folder.path)
            except errors.OpError as error:
                assert not isinstance(error, errors.UnknownError) and str(path) in error.message
            else:
                assert all(file.read_text() == "a\nb\nc\n" for file in Path(folder.path).rglob("*.txt"))
