"""Routines for WAV files."""

from tensorlet.compiler.routines import NativeRoutine
from tensorlet.compiler.routines.dialect import Reals, Strings, Words, little_endian

_RIFF, _WAVE, _FORMAT, _DATA = (int.from_bytes(name, "little") for name in (b"RIFF", b"WAVE", b"fmt ", b"data"))
FULL_SCALE = 32768


@NativeRoutine
def read_head(files: Strings, facts: Words) -> None:
    """Of one file of 16-bit samples: its frames, its channels, its rate, and where the samples start."""
    file, at, layout, start, size = files[0], 12, 0, 0, 0
    assert little_endian(file, 0, 4) == _RIFF and little_endian(file, 8, 4) == _WAVE
    while not layout or not start:
        name, length = little_endian(file, at, 4), little_endian(file, at + 4, 4)
        assert at + 8 + length <= len(file)
        if name == _FORMAT:
            assert length >= 16
            layout = at + 8
        if name == _DATA:
            start, size = at + 8, length
        at += 8 + length + length % 2
    kind, frame = little_endian(file, layout, 4), little_endian(file, layout + 12, 4)
    channels = kind >> 16
    assert kind & 65535 == 1 and frame == 16 << 16 | 2 * channels and channels < 1 << 15
    facts[0], facts[1], facts[2], facts[3] = size // (2 * channels), channels, little_endian(file, layout + 4, 4), start
    assert facts[2] < 1 << 31


@NativeRoutine
def read_samples(files: Strings, facts: Words, wanted: int, audio: Reals) -> None:
    """`audio` has the `wanted` channels, of which the file's last makes any that it lacks."""
    file, channels = files[0], facts[1]
    for frame in range(min(facts[0], len(audio) // max(wanted, 1))):
        for channel in range(wanted):
            at = facts[3] + 2 * (frame * channels + min(channel, channels - 1))
            sample = ((file[at] | file[at + 1] << 8) ^ FULL_SCALE) - FULL_SCALE
            audio[frame * wanted + channel] = float(sample) / float(FULL_SCALE)
