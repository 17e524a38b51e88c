"""`tf.saved_model`."""

from tensorlet.api import lazy_names as _lazy_names

__getattr__, __dir__, __all__ = _lazy_names(
    __name__,
    {
        "tensorlet.objects.tracking": "Asset",
        "tensorlet.saving.experimental_names": "experimental",
        "tensorlet.saving.constants": (
            "DEFAULT_SERVING_SIGNATURE_DEF_KEY GPU SAVED_MODEL_FILENAME_PB SAVED_MODEL_FILENAME_PBTXT SERVING TPU "
            "TRAINING ASSETS_DIRECTORY VARIABLES_DIRECTORY VARIABLES_FILENAME ASSETS_KEY CLASSIFY_INPUTS "
            "CLASSIFY_METHOD_NAME CLASSIFY_OUTPUT_CLASSES CLASSIFY_OUTPUT_SCORES DEBUG_DIRECTORY "
            "DEBUG_INFO_FILENAME_PB PREDICT_INPUTS PREDICT_METHOD_NAME PREDICT_OUTPUTS REGRESS_INPUTS "
            "REGRESS_METHOD_NAME REGRESS_OUTPUTS SAVED_MODEL_SCHEMA_VERSION"
        ),
        "tensorlet.saving.options": "LoadOptions SaveOptions",
        "tensorlet.saving.saved_model": "contains_saved_model load",
        "tensorlet.saving.writing.object_writing": "save",
    },
)
