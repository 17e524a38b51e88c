# Written by `python -m tools.write_stubs`.
# ruff: noqa
# fmt: off
from tensorlet.tf_functions.signals import dct as dct
from tensorlet.tf_functions.signals import fft as fft
from tensorlet.tf_functions.signals import fft2d as fft2d
from tensorlet.tf_functions.signals import fft3d as fft3d
from tensorlet.tf_functions.signals import fftshift as fftshift
from tensorlet.tf_functions.signals import frame as frame
from tensorlet.tf_functions.signals import hamming_window as hamming_window
from tensorlet.tf_functions.signals import hann_window as hann_window
from tensorlet.tf_functions.signals import idct as idct
from tensorlet.tf_functions.signals import ifft as ifft
from tensorlet.tf_functions.signals import ifft2d as ifft2d
from tensorlet.tf_functions.signals import ifft3d as ifft3d
from tensorlet.tf_functions.signals import ifftshift as ifftshift
from tensorlet.tf_functions.signals import inverse_stft as inverse_stft
from tensorlet.tf_functions.signals import inverse_stft_window_fn as inverse_stft_window_fn
from tensorlet.tf_functions.signals import irfft as irfft
from tensorlet.tf_functions.signals import irfft2d as irfft2d
from tensorlet.tf_functions.signals import irfft3d as irfft3d
from tensorlet.tf_functions.signals import linear_to_mel_weight_matrix as linear_to_mel_weight_matrix
from tensorlet.tf_functions.signals import mfccs_from_log_mel_spectrograms as mfccs_from_log_mel_spectrograms
from tensorlet.tf_functions.signals import overlap_and_add as overlap_and_add
from tensorlet.tf_functions.signals import rfft as rfft
from tensorlet.tf_functions.signals import rfft2d as rfft2d
from tensorlet.tf_functions.signals import rfft3d as rfft3d
from tensorlet.tf_functions.signals import stft as stft
