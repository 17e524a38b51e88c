"""`tf.compat.v1.saved_model`: loading a SavedModel into a session."""

from types import SimpleNamespace

from tensorlet.api import not_implemented as _not_implemented
from tensorlet.saving.saved_model import contains_saved_model
from tensorlet.saving.saved_model import load as load_v2
from tensorlet.saving.sessions.session_loading import load_into_session as load

maybe_saved_model_directory = contains_saved_model
loader = SimpleNamespace(load=load, maybe_saved_model_directory=contains_saved_model)
tag_constants = SimpleNamespace(SERVING="serve", TRAINING="train", GPU="gpu", TPU="tpu")
signature_constants = SimpleNamespace(
    DEFAULT_SERVING_SIGNATURE_DEF_KEY="serving_default",
    CLASSIFY_INPUTS="inputs",
    CLASSIFY_METHOD_NAME="tensorflow/serving/classify",
    CLASSIFY_OUTPUT_CLASSES="classes",
    CLASSIFY_OUTPUT_SCORES="scores",
    PREDICT_INPUTS="inputs",
    PREDICT_METHOD_NAME="tensorflow/serving/predict",
    PREDICT_OUTPUTS="outputs",
    REGRESS_INPUTS="inputs",
    REGRESS_METHOD_NAME="tensorflow/serving/regress",
    REGRESS_OUTPUTS="outputs",
)
constants = SimpleNamespace(
    ASSETS_DIRECTORY="assets",
    ASSETS_KEY="saved_model_assets",
    LEGACY_INIT_OP_KEY="legacy_init_op",
    MAIN_OP_KEY="saved_model_main_op",
    SAVED_MODEL_FILENAME_PB="saved_model.pb",
    SAVED_MODEL_FILENAME_PBTXT="saved_model.pbtxt",
    VARIABLES_DIRECTORY="variables",
    VARIABLES_FILENAME="variables",
)
_CONSTANTS = vars(tag_constants) | vars(signature_constants) | vars(constants)
globals().update(_CONSTANTS)

__all__ = ["constants", "contains_saved_model", "load", "load_v2", "loader", "maybe_saved_model_directory"]
__all__ += ["signature_constants", "tag_constants", *_CONSTANTS]
__getattr__ = _not_implemented(__name__)
