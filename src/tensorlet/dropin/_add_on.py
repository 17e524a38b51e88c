# Tensorlet's stand-in for TensorFlow. `pip uninstall tensorflow` removes its installed copies of this file.
"""Takes the place of an add-on that programs import to register its ops. Tensorlet has those already."""


def __getattr__(name: str) -> object:
    raise AttributeError(
        f"module {__name__!r} has no attribute {name!r}: it is Tensorlet's stand-in. Tensorlet runs saved models that "
        "hold this add-on's ops, but does not have the Python functions that build them."
    )
