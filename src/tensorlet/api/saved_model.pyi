# Written by `python -m tools.write_stubs`.
# ruff: noqa
# fmt: off
from tensorlet.objects.tracking import Asset as Asset
from tensorlet.saving.constants import ASSETS_DIRECTORY as ASSETS_DIRECTORY
from tensorlet.saving.constants import DEFAULT_SERVING_SIGNATURE_DEF_KEY as DEFAULT_SERVING_SIGNATURE_DEF_KEY
from tensorlet.saving.constants import GPU as GPU
from tensorlet.saving.constants import SAVED_MODEL_FILENAME_PB as SAVED_MODEL_FILENAME_PB
from tensorlet.saving.constants import SAVED_MODEL_FILENAME_PBTXT as SAVED_MODEL_FILENAME_PBTXT
from tensorlet.saving.constants import SERVING as SERVING
from tensorlet.saving.constants import TPU as TPU
from tensorlet.saving.constants import TRAINING as TRAINING
from tensorlet.saving.constants import VARIABLES_DIRECTORY as VARIABLES_DIRECTORY
from tensorlet.saving.constants import VARIABLES_FILENAME as VARIABLES_FILENAME
from tensorlet.saving.experimental_names import experimental as experimental
from tensorlet.saving.options import LoadOptions as LoadOptions
from tensorlet.saving.options import SaveOptions as SaveOptions
from tensorlet.saving.saved_model import contains_saved_model as contains_saved_model
from tensorlet.saving.saved_model import load as load
from tensorlet.saving.writing.object_writing import save as save
