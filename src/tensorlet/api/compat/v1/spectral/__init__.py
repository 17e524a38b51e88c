"""`tf.compat.v1.spectral`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    "tensorlet.signal": "dct fft fft2d fft3d idct ifft ifft2d ifft3d irfft irfft2d irfft3d rfft rfft2d rfft3d",
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
