"""Folders of images, against TensorFlow's own decoding and resizing."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

NAMES = "cats/_DSC0001.JPG", "cats/b.png", "cats/c.bmp", "dogs/d.gif", "dogs/e.webp"


@pytest.fixture
def photos(cli):
    random = np.random.default_rng(0)
    for number, name in enumerate(NAMES):
        Path("photos", name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (5 + number // 2, 6, 3), np.uint8)).save(f"photos/{name}")
    Path("photos/LICENSE.txt").write_text("Free")
    return [Path("photos", name).read_bytes() for name in NAMES]


def decoded(data, channels=3):
    return tf.io.decode_image(data, channels, expand_animations=False)


def test_pixels_are_those_that_tensorflow_gives(predict, photos):
    predict("photos", "-s", "pixels").refused("--pixel-range 0,255")
    done = predict("photos", "-s", "pixels", "--pixel-range", "-1,1", "--keep", "*")
    expected = [tf.image.resize(decoded(data), [4, 6]) / 127.5 - 1 for data in photos]
    np.testing.assert_allclose(done.column("same"), expected, atol=1e-6)
    assert done.column("file") == [str(Path("photos", name).resolve()) for name in NAMES]
    assert done.column("folder") == ["cats"] * 3 + ["dogs"] * 2
    assert (done.json["shards"], done.json["files"]) == (2, 5) and done.json["left_out"][0].endswith("LICENSE.txt")


def test_other_layouts(predict, photos):
    greys = [decoded(data, 1) for data in photos[:2]] + [
        tf.image.rgb_to_grayscale(decoded(data)) for data in photos[2:]
    ]
    assert predict("photos", "-s", "grey").column("same") == [grey[..., 0].numpy().tolist() for grey in greys]
    planes = predict("photos/cats/b.png", "-s", "planes", output="planes").column("same")
    assert planes == [decoded(photos[1]).numpy().transpose(2, 0, 1).tolist()]
    assert np.shape(predict("photos", "-s", "grey", "--image-size", "2x3", output="small").column("same")) == (5, 2, 3)
    assert predict("photos/*/*.png", "-s", "encoded", output="bytes").column("size") == [[5, 6, 3]]


def test_models_that_take_no_such_images(predict, photos):
    predict("photos").refused("is an image", "[3]")
    predict("photos", "-s", "planes", "--image-size", "9,9").refused("[9, 9]", "[5, 6]")
    predict("photos", "-s", "pixels", "--pixel-range", "1").refused("two numbers")


def test_a_damaged_image_is_a_bad_row_and_a_changed_one_is_noticed(predict, photos):
    Path("photos/cats/b.png").write_bytes(photos[1][:40])
    predict("photos", "-s", "grey").refused("b.png: ", "cut short")
    done = predict("photos", "-s", "grey", "--on-error", "reject")
    assert [Path(name).name for name in done.column("file")] == ["_DSC0001.JPG", "c.bmp", "d.gif", "e.webp"]
    assert done.rejects[0]["file"].endswith("b.png")
    assert predict("photos", "-s", "grey").json["kept_shards"] == 2
    Path("photos/cats/b.png").write_bytes(photos[1])
    predict("photos", "-s", "grey").refused("or an image after it", "delete part-00000-*")
