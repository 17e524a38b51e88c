import struct

import numpy as np
import tensorflow as tf

from tests.ops.harness import suite
from tests.ops.layouts import ours
from tests.ops.records import case, record, rejects


@record("DecodeWav")
def _(g):
    wav = tf.audio.encode_wav(g.array((50, 2), low=-1, high=1), 16000).numpy()
    yield case(contents=wav)
    for channels, samples in (1, 20), (3, 70), (-1, 0):
        yield case(contents=wav, desired_channels=channels, desired_samples=samples)
    yield case(contents=wav[:36] + b"LIST" + struct.pack("<I", 4) + b"INFO" + wav[36:])
    yield case(contents=wav[:16] + struct.pack("<I", 18) + wav[20:36] + b"\0\0" + wav[36:])
    yield case(contents=wav[:40] + bytes(4))
    for damaged in b"", b"not a sound file", wav[:30], wav[:36], wav[:-9], wav[:34] + b"\x08" + wav[35:]:
        yield rejects(contents=damaged)
    yield rejects(contents=[wav])


@record("EncodeWav")
def _(g):
    yield case(audio=g.array((40, 3), low=-1.2, high=1.2), sample_rate=44100)
    yield case(audio=np.float32([[0.5, 1.5, 2.5, -0.5, np.inf, -np.inf]]).T / 32768, sample_rate=8000)
    yield case(audio=g.array((0, 1)), sample_rate=8000)
    yield rejects(audio=g.array((4,)), sample_rate=8000)
    yield rejects(audio=g.array((4, 1)), sample_rate=0)


@record("AudioSpectrogram")
def _(g):
    for samples, size, stride in (200, 48, 20), (64, 64, 1), (90, 5, 11), (10, 16, 4):
        for squared in False, True:
            yield case(input=g.array((samples, 2)), window_size=size, stride=stride, magnitude_squared=squared)
    yield rejects(input=g.array((50,)), window_size=8, stride=2)
    yield rejects(input=g.array((50, 1)), window_size=1, stride=2)


@record("Mfcc")
def _(g):
    power = g.array((2, 5, 257), low=0, high=9)
    power[0, 0] = 0
    yield case(spectrogram=power, sample_rate=16000)
    yield case(spectrogram=power[..., :33], sample_rate=8000)
    yield case(spectrogram=power[:, :0], sample_rate=16000)
    limits = {"lower_frequency_limit": 125.0, "upper_frequency_limit": 7600.0}
    yield case(spectrogram=power, sample_rate=22050, filterbank_channel_count=23, dct_coefficient_count=23, **limits)
    yield rejects(spectrogram=power[0], sample_rate=16000)
    yield rejects(spectrogram=power, sample_rate=16000, dct_coefficient_count=41)


test_op = suite(__name__)


def test_mfcc_refuses_bands_that_the_sample_rate_cannot_hold():
    error = ours("Mfcc", spectrogram=np.ones((1, 2, 257), np.float32), sample_rate=4000)
    assert "half the sample rate" in error.message
