"""`tf.dtypes`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    "tensorlet.core.dtypes": (
        "QUANTIZED_DTYPES DType as_dtype bfloat16 bool complex64 complex128 double float16 float32 float64 half int8 "
        "int16 int32 int64 qint8 qint16 qint32 quint8 quint16 resource string uint8 uint16 uint32 uint64 variant"
    ),
    "tensorlet.tf_functions.math.numbers": "cast complex saturate_cast",
    __name__: "experimental",
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
