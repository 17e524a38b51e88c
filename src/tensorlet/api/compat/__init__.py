"""`tf.compat`."""

from tensorlet.api import lazy_names as _lazy_names

_VALUES = (
    "as_bytes as_str as_str_any as_text bytes_or_text_types complex_types dimension_at_index dimension_value "
    "integral_types path_to_str real_types"
)
__getattr__, __dir__, __all__ = _lazy_names(__name__, {__name__: "v1", f"{__name__}._values": _VALUES})
