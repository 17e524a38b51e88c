"""`tf.compat.v1.io`. `_inheriting` explains how parameters are written."""

from tensorlet import io as _version2

from ._inheriting import inherit as _inherit

_SOURCES = {
    "tensorlet.compat.v1.python_io": "TFRecordCompressionType tf_record_iterator",
    "tensorlet.objects.queues": "PaddingFIFOQueue PriorityQueue QueueBase RandomShuffleQueue",
}
_PARAMETERS = {
    **dict.fromkeys(["parse_example", "parse_single_example"], "serialized features name= example_names="),
    **dict.fromkeys(["serialize_many_sparse", "serialize_sparse"], "sp_input name= out_type=string"),
    "decode_csv": "records record_defaults field_delim=',' use_quote_delim=True name= na_value='' select_cols=",
    "decode_raw": "input_bytes= out_type= little_endian=True name= bytes>input_bytes=",
}
__getattr__, __dir__, __all__ = _inherit(__name__, _version2, sources=_SOURCES, parameters=_PARAMETERS)
