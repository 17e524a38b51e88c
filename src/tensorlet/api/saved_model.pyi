# Written by `python -m tools.write_stubs`.
# ruff: noqa
# fmt: off
from tensorlet.objects.tracking import Asset as Asset
from tensorlet.saving.constants import DEFAULT_SERVING_SIGNATURE_DEF_KEY as DEFAULT_SERVING_SIGNATURE_DEF_KEY
from tensorlet.saving.constants import GPU as GPU
from tensorlet.saving.constants import SERVING as SERVING
from tensorlet.saving.constants import TPU as TPU
from tensorlet.saving.constants import TRAINING as TRAINING
from tensorlet.saving.options import LoadOptions as LoadOptions
from tensorlet.saving.options import SaveOptions as SaveOptions
from tensorlet.saving.saved_model import contains_saved_model as contains_saved_model
from tensorlet.saving.saved_model import load as load
from tensorlet.saving.writing.object_writing import save as save
