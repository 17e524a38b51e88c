"""`tf.saved_model`."""

from tensorlet.api import not_implemented as _not_implemented
from tensorlet.saving.saved_model import contains_saved_model, load

__all__ = ["DEFAULT_SERVING_SIGNATURE_DEF_KEY", "GPU", "SERVING", "TPU", "TRAINING", "contains_saved_model", "load"]
__getattr__ = _not_implemented(__name__)

DEFAULT_SERVING_SIGNATURE_DEF_KEY = "serving_default"
SERVING = "serve"
TRAINING = "train"
GPU = "gpu"
TPU = "tpu"
