"""`tf.compat.v1.data`."""

from tensorlet import data as _version2

from .._inheriting import inherit as _inherit

_HOME = "tensorlet.objects.data.version1"
_SOURCES = {
    __name__: "experimental",
    _HOME: "get_output_classes get_output_shapes get_output_types make_initializable_iterator make_one_shot_iterator",
}
_ALIASES = {
    name: f"{_HOME}:{name}V1"
    for name in ("Dataset", "FixedLengthRecordDataset", "Iterator", "TFRecordDataset", "TextLineDataset")
}
__getattr__, __dir__, __all__ = _inherit(
    __name__, _version2, without="IteratorSpec", sources=_SOURCES, aliases=_ALIASES
)
