"""`tf.data.experimental`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    "tensorlet.objects.data.dataset_base": "AUTOTUNE INFINITE_CARDINALITY UNKNOWN_CARDINALITY assert_cardinality",
    "tensorlet.objects.data.csv_files": "CsvDataset make_csv_dataset",
    "tensorlet.objects.data.optionals": "Optional",
    "tensorlet.objects.data.options": (
        "AutoShardPolicy AutotuneAlgorithm AutotuneOptions DistributeOptions ExternalStatePolicy OptimizationOptions "
        "ThreadingOptions"
    ),
    "tensorlet.objects.data.transformations": (
        "Counter RandomDataset bucket_by_sequence_length cardinality choose_from_datasets dense_to_ragged_batch "
        "dense_to_sparse_batch enumerate_dataset from_list from_variant get_next_as_optional get_single_element "
        "get_structure group_by_window ignore_errors map_and_batch parallel_interleave prefetch_to_device "
        "sample_from_datasets scan shuffle_and_repeat take_while to_variant unbatch unique "
        "Reducer at group_by_reducer load pad_to_cardinality rejection_resample save snapshot"
    ),
    "tensorlet.objects.data.readers": "SqlDataset",
    "tensorlet.objects.data.storing": "TFRecordWriter",
    "tensorlet.tf_functions.datasets": (
        "DatasetInitializer index_table_from_dataset make_batched_features_dataset parse_example_dataset "
        "table_from_dataset"
    ),
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
