"""Image files, each of which is a row. A model gets a file's bytes if it takes a string, and otherwise its pixels."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.base.redaction import distinct
from tensorlet.cli.batch import kinds
from tensorlet.cli.batch.job import JobError, RowSpan
from tensorlet.cli.batch.readers.base import CHUNK_BYTES, WHOLE_ROW, Chunk, Matcher, Reader, Wanted
from tensorlet.cli.terminal import shape_text
from tensorlet.core import dtypes
from tensorlet.filesystem.paths import file_name, parent
from tensorlet.formats.images import kind_of

_CHANNELS = (1, 3, 4)


class ImageReader(Reader):
    format = "image"

    def _inspect(self, head: bytes, matcher: Matcher) -> None:
        self.selection = matcher([WHOLE_ROW], ["file", "folder"])
        if (spec := self.selection.specs.get(WHOLE_ROW)) is None:
            raise JobError(f"{self.path} is an image, but no input takes it. Choose one with --column INPUT=@row.")
        self._dtype = spec.dtype
        if self._dtype is dtypes.string:
            if self.options.pixel_range or self.options.image_size:
                raise JobError("The model decodes images itself, so --pixel-range and --image-size have no use.")
            return
        self._find_layout(None if spec.shape.rank is None else spec.shape.as_list()[1:])
        if self._dtype.is_floating and not self.options.pixel_range:
            raise JobError(
                f"The model takes pixels as {self._dtype.name}, and does not say from what to what. Give the range "
                "that it was trained on: --pixel-range 0,255 or 0,1 or -1,1."
            )

    def _find_layout(self, shape: list[Any] | None) -> None:
        """From the shape of the input's rows."""
        asked = self.options.image_size
        shape = [None, None, 3] if shape is None else [*shape, 1] if len(shape) == 2 else shape
        self._flat = len(shape) == 1
        if self._flat and asked and shape[0] in [math.prod(asked) * count for count in _CHANNELS]:
            shape = [*asked, shape[0] // math.prod(asked)]
        self._channels_first = len(shape) == 3 and shape[0] in _CHANNELS and shape[2] not in _CHANNELS
        if len(shape) != 3 or not (self._channels_first or shape[2] in (*_CHANNELS, None)):
            advice = " If those are an image's pixels, give its --image-size." if self._flat else ""
            raise JobError(f"{self.path} is an image, but the model takes rows of shape {shape_text(shape)}.{advice}")
        *size, channels = [*shape[1:], shape[0]] if self._channels_first else shape
        if asked and any(fixed not in (None, given) for fixed, given in zip(size, asked)):
            raise JobError(f"--image-size is {shape_text(asked)}, but the model takes images of {shape_text(size)}.")
        self._size, self._channels = asked or size, channels or 3

    def divide(self) -> list[RowSpan]:
        return [RowSpan(1, len(self.source.files))]

    def _survey(self, wanted: Wanted) -> dict[str, kinds.Kind]:
        return {name: kinds.TEXT for name in ("file", "folder") if wanted(name)}

    def _chunks(self, span: RowSpan, rows: int) -> Iterator[Chunk]:
        """A chunk has images of one shape, or one that cannot be read."""
        paths: list[str] = []
        images: list[np.ndarray] = []
        for path in self.source.files:
            try:
                image, fault = self._read(path), None
            except errors.InvalidArgumentError as error:
                image, fault = np.zeros(0), error.message
            is_full = len(images) == rows or sum(map(_size, images)) >= CHUNK_BYTES
            if images and (is_full or image.shape != images[0].shape):
                yield self._chunk(paths, images, {})
                paths, images = [], []
            if fault:
                yield self._chunk([path], [image], {0: fault})
            else:
                paths.append(path)
                images.append(image)
        if images:
            yield self._chunk(paths, images, {})

    def _chunk(self, paths: list[str], images: list[np.ndarray], faults: dict[int, str]) -> Chunk:
        names = [os.fsencode(distinct(path)).decode(errors="backslashreplace") for path in paths]
        about = {"file": names, "folder": [file_name(parent(name)) for name in names]}
        return Chunk(1, len(paths), {WHOLE_ROW: np.stack(images), **about}, faults, kept=about, files=names)

    def _read(self, path: str) -> np.ndarray:
        """As `tf.io.decode_image` and `tf.image.resize` do it."""
        from tensorlet.tf_functions.image import colors, image_files, images

        data = filesystem.for_path(path).read(path)
        if self._dtype is dtypes.string:
            return np.array(data, object)
        try:
            channels = self._channels if self._channels != 1 or kind_of(data) in ("JPEG", "PNG") else 3
        except ValueError as error:
            raise errors.InvalidArgumentError(None, None, f"cannot decode the image: {error}") from None
        image = image_files.decode_image(data, channels, expand_animations=False)
        image = image if channels == self._channels else colors.rgb_to_grayscale(image)
        size = [wanted or given for wanted, given in zip(self._size, image.shape)]
        pixels = np.asarray(image if size == image.shape[:2] else images.resize(image, size))
        if self.options.pixel_range:
            low, high = self.options.pixel_range
            pixels = pixels / np.float32(255 / (high - low)) + np.float32(low)
        if not self._dtype.is_floating and pixels.dtype.kind == "f":
            pixels = np.rint(pixels)
        return pixels.ravel() if self._flat else pixels.transpose(2, 0, 1) if self._channels_first else pixels


def _size(image: np.ndarray) -> int:
    return len(image.item()) if image.dtype == object else image.nbytes
