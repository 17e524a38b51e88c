# Written by `python -m tools.write_stubs`.
# ruff: noqa
# fmt: off
from tensorlet.tf_functions.encodings import decode_wav as decode_wav
from tensorlet.tf_functions.encodings import encode_wav as encode_wav
