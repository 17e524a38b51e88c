"""`tf.data`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    __name__: "experimental",
    "tensorlet.objects.data.dataset_base": "AUTOTUNE DatasetSpec INFINITE_CARDINALITY UNKNOWN_CARDINALITY",
    "tensorlet.objects.data.datasets": "Dataset",
    "tensorlet.objects.data.iterators": "Iterator IteratorSpec NumpyIterator",
    "tensorlet.objects.data.options": "Options ThreadingOptions",
    "tensorlet.objects.data.readers": "FixedLengthRecordDataset TFRecordDataset TextLineDataset",
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
