"""`tf.compat.v1.saved_model`: SavedModels into and out of a session."""

from types import SimpleNamespace

from tensorlet.api import not_implemented as _not_implemented
from tensorlet.objects.tracking import Asset
from tensorlet.saving import constants as _constants
from tensorlet.saving.options import SaveOptions
from tensorlet.saving.saved_model import contains_saved_model
from tensorlet.saving.saved_model import load as load_v2
from tensorlet.saving.sessions import builder as _builder
from tensorlet.saving.sessions import signature_defs as _signature_defs
from tensorlet.saving.sessions.builder import SavedModelBuilder as Builder
from tensorlet.saving.sessions.builder import main_op_with_restore, simple_save
from tensorlet.saving.sessions.session_loading import load_into_session as load
from tensorlet.saving.writing.object_writing import save


def _some(module: object, names: str) -> SimpleNamespace:
    return SimpleNamespace(**{name: getattr(module, name) for name in names.split()})


maybe_saved_model_directory = contains_saved_model
loader = SimpleNamespace(load=load, maybe_saved_model_directory=contains_saved_model)
builder, main_op = _some(_builder, "SavedModelBuilder"), _some(_builder, "main_op main_op_with_restore")
utils = _some(_signature_defs, "build_tensor_info get_tensor_from_tensor_info")
signature_def_utils = _some(
    _signature_defs,
    "build_signature_def classification_signature_def is_valid_signature predict_signature_def "
    "regression_signature_def",
)
tag_constants = _some(_constants, "GPU SERVING TPU TRAINING")
signature_constants = _some(
    _constants,
    "CLASSIFY_INPUTS CLASSIFY_METHOD_NAME CLASSIFY_OUTPUT_CLASSES CLASSIFY_OUTPUT_SCORES "
    "DEFAULT_SERVING_SIGNATURE_DEF_KEY PREDICT_INPUTS PREDICT_METHOD_NAME PREDICT_OUTPUTS REGRESS_INPUTS "
    "REGRESS_METHOD_NAME REGRESS_OUTPUTS",
)
constants = _some(
    _constants,
    "ASSETS_DIRECTORY ASSETS_KEY DEBUG_DIRECTORY DEBUG_INFO_FILENAME_PB LEGACY_INIT_OP_KEY MAIN_OP_KEY "
    "SAVED_MODEL_FILENAME_PB SAVED_MODEL_FILENAME_PBTXT SAVED_MODEL_SCHEMA_VERSION VARIABLES_DIRECTORY "
    "VARIABLES_FILENAME",
)
_FLAT = vars(tag_constants) | vars(signature_constants) | vars(constants) | vars(utils) | vars(signature_def_utils)
globals().update(_FLAT)

__all__ = ["Asset", "Builder", "SaveOptions", "builder", "constants", "contains_saved_model", "load", "load_v2"]
__all__ += ["loader", "main_op", "main_op_with_restore", "maybe_saved_model_directory", "save", "signature_constants"]
__all__ += ["signature_def_utils", "simple_save", "tag_constants", "utils", *_FLAT]
__getattr__ = _not_implemented(__name__)
