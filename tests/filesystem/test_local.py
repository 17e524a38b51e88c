import pytest

from tensorlet import errors, filesystem

FILES = filesystem.for_path("")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def chunks():
        yield b"new"
        raise KeyboardInterrupt

    path = str(tmp_path / "file")
    FILES.write(path, [b"o", b"ld"])
    with pytest.raises(KeyboardInterrupt):
        FILES.write(path, chunks())
    assert (FILES.read(f"file://{path}"), FILES.listdir(str(tmp_path))) == (b"old", ["file"])


@pytest.mark.parametrize("size", [0, 5, 1 << 21])
def test_maps_are_read_only_and_outlive_a_replacement(tmp_path, size):
    path = str(tmp_path / "file")
    FILES.write(path, [b"x" * size])
    view = FILES.map(path)
    FILES.write(path, [b"y"])
    assert view.readonly and bytes(view) == b"x" * size


def test_errors_name_the_path(tmp_path):
    with pytest.raises(errors.NotFoundError, match="absent"):
        FILES.read(str(tmp_path / "absent"))
    with pytest.raises(errors.FailedPreconditionError, match=tmp_path.name):
        FILES.read(str(tmp_path))
    with pytest.raises(errors.InvalidArgumentError, match="zero byte"):
        FILES.read("a\0b")
    with pytest.raises(errors.UnimplementedError, match="scheme 'nothing'"):
        filesystem.for_path("nothing://a/b")
