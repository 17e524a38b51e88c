"""`tf.io`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    "tensorlet.compat.v1.python_io": "TFRecordOptions TFRecordWriter",
    __name__: "gfile",
    "tensorlet.saving.sessions.meta_graphs": "write_graph",
    "tensorlet.tf_functions.training.inputs": "match_filenames_once",
    "tensorlet.tf_functions.encodings": (
        "decode_base64 decode_compressed decode_csv decode_raw encode_base64 matching_files parse_tensor read_file "
        "decode_proto encode_proto serialize_tensor write_file"
    ),
    "tensorlet.tf_functions.image.image_files": (
        "decode_bmp decode_gif decode_image decode_jpeg decode_png encode_jpeg encode_png extract_jpeg_shape is_jpeg"
    ),
    "tensorlet.tf_functions.examples": (
        "FixedLenFeature FixedLenSequenceFeature RaggedFeature SparseFeature VarLenFeature parse_example "
        "parse_sequence_example parse_single_example parse_single_sequence_example"
    ),
    "tensorlet.tf_functions.plain_ops": "decode_and_crop_jpeg decode_json_example decode_webp",
    "tensorlet.tf_functions.sparse": "deserialize_many_sparse serialize_many_sparse serialize_sparse",
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
