"""`tf.compat.v1.strings`. `_inheriting` explains how parameters are written."""

from tensorlet import strings as _version2

from ._inheriting import inherit as _inherit

_SOURCES = {"tensorlet.tf_functions.version1": "split"}
_PARAMETERS = {
    "length": "input name= unit='BYTE'",
    "reduce_join": "inputs axis= keep_dims>keepdims= separator='' name= reduction_indices>axis= keepdims=",
    "split": "input= sep= maxsplit=-1 result_type='SparseTensor' source>input= name=",
    "substr": "input pos len name= unit='BYTE'",
    "to_hash_bucket": "string_tensor>input= num_buckets= name= input=",
    "to_number": "string_tensor>input= out_type=float32 name= input=",
}
__getattr__, __dir__, __all__ = _inherit(__name__, _version2, sources=_SOURCES, parameters=_PARAMETERS)
