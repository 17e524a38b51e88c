"""The private paths that programs often import from, and for which Tensorlet has the real thing.

Each is given as "module" or "module:attribute". Any other private name is a placeholder.
"""

PRIVATE_MODULES = {
    "__operators__": "tensorlet.dropin._thin.op_dispatch:operators",
    "__internal__.nest": "tensorlet.dropin._thin.structures",
    "python.framework.type_spec_registry": "tensorlet.core.type_specs",
    "python.client.timeline": "tensorlet.compat.v1.timeline",
    "python.framework.dtypes": "tensorlet:dtypes",
    "python.framework.errors": "tensorlet:errors",
    "python.framework.errors_impl": "tensorlet:errors",
    "python.framework.graph_util": "tensorlet.compat.v1:graph_util",
    "python.lib.io.tf_record": "tensorlet.compat.v1:python_io",
    "python.platform.app": "tensorlet.compat.v1:app",
    "python.platform.flags": "tensorlet.compat.v1:flags",
    "python.platform.gfile": "tensorlet.compat.v1:gfile",
    "python.platform.tf_logging": "tensorlet.compat.v1:logging",
    "python.saved_model.constants": "tensorlet.compat.v1:saved_model.constants",
    "python.saved_model.loader": "tensorlet.compat.v1:saved_model.loader",
    "python.saved_model.signature_constants": "tensorlet.compat.v1:saved_model.signature_constants",
    "python.saved_model.tag_constants": "tensorlet.compat.v1:saved_model.tag_constants",
    "python.util.compat": "tensorlet:compat",
    "python.util.nest": "tensorlet:nest",
    "python.util.tf_export": "tensorlet.dropin._thin.exports",
}


def _from(module: str, names: str) -> dict[str, str]:
    return {name: f"{module}:{name}" for name in names.split()}


_V1, _MESSAGES = "tensorlet.compat.v1", "tensorlet.formats.messages"
_TRACKABLE = _from("tensorlet.objects.tracking", "AutoTrackable")
_TRACKING = _from(
    "tensorlet.objects.trackable", "DelegatingTrackableMixin Trackable no_automatic_dependency_tracking"
) | _from("tensorlet.saving.checkpoints.restoration", "CheckpointInitialValueCallable")
_CONTAINERS = _from("tensorlet.objects.containers", "TrackableDataStructure sticky_attribute_assignment wrap")

_ONE_REPLICA, _MANY_REPLICAS = "tensorlet.dropin._thin.distribute", "tensorlet.tf_functions.distribute.unsupported"
_EXECUTION = "tensorlet.dropin._thin.execution"
_SMART_COND = _from(_EXECUTION, "smart_cond smart_constant_value")
_VERSION_2 = {"enabled": f"{_EXECUTION}:version2_enabled"}

_KERAS_SUPPORT, _DECORATORS = "tensorlet.dropin._thin.keras_support", "tensorlet.dropin._thin.decorators"
_NO_EFFECT = "tensorlet.dropin._additions:_no_effect"
_SOURCE_KIND = f"{_KERAS_SUPPORT}:SourceKind"
_CHAINS = _from(_DECORATORS, "TFDecorator make_decorator unwrap")
_DISPATCH = _from(
    "tensorlet.dropin._thin.op_dispatch", "GlobalOpDispatcher OpDispatcher add_dispatch_support dispatch_for_types"
)


def _all(reference: str, names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), reference)


def _initializers(module: str, names: str) -> dict[str, str]:
    return {name.title().replace("_", ""): f"{module}:{name}_initializer" for name in names.split()}


READ_DIRECTLY = {
    "math", "nn", "python.ops.gen_math_ops", "python.ops.gen_nn_ops", "python.ops.init_ops", "python.ops.init_ops_v2",
    "python.ops.math_ops", "python.ops.nn_impl", "python.ops.nn_ops",
}  # fmt: skip
"""The modules that files name for activations and initializers. tf-keras looks for those in a module's `__dict__`."""

PRIVATE_NAMES = {
    "__internal__.decorator": _CHAINS,
    "__internal__.dispatch": _DISPATCH,
    "__internal__.function": {"Function": "tensorlet.dropin._thin.tracking:NamedFunction"},
    "__internal__.feature_column": _from("tensorlet.dropin._thin.column_state", "StateManager")
    | _from(
        "tensorlet.tf_functions.columns.protocol",
        "DenseColumn FeatureColumn FeatureTransformationCache SequenceDenseColumn deserialize_feature_column "
        "serialize_feature_column",
    ),
    "__internal__.mixed_precision": {"register_loss_scale_wrapper": _NO_EFFECT},
    "__internal__.ops": _from(_KERAS_SUPPORT, "broadcast_weights is_resource_variable"),
    "__internal__.train": _all(_NO_EFFECT, "is_mixed_precision_graph_rewrite_enabled set_using_mixed_precision_policy")
    | _from("tensorlet.dropin._thin.tracking", "update_checkpoint_state"),
    "python.data.experimental.ops.distribute": _from("tensorlet.dropin._thin.data", "compute_batch_size"),
    "python.data.ops.dataset_ops": _from("tensorlet.objects.data.datasets", "DatasetV2")
    | _from("tensorlet.objects.data.dataset_base", "AUTOTUNE DatasetSpec")
    | _from("tensorlet.objects.data.version1", "DatasetV1 make_initializable_iterator make_one_shot_iterator")
    | {"Dataset": f"{_V1}:data.Dataset"},
    "python.data.ops.iterator_ops": _from("tensorlet.objects.data.iterators", "IteratorSpec OwnedIterator")
    | {"Iterator": f"{_V1}:data.Iterator", "IteratorBase": "tensorlet:data.Iterator"},
    "python.data.util.structure": _from("tensorlet.objects.data.elements", "NoneTensorSpec"),
    "python.data.ops.from_generator_op": {"_GeneratorDataset": _SOURCE_KIND},
    "python.data.ops.from_sparse_tensor_slices_op": {"_SparseTensorSliceDataset": _SOURCE_KIND},
    "python.data.ops.from_tensor_slices_op": {"_TensorSliceDataset": _SOURCE_KIND},
    "python.data.ops.from_tensors_op": {"_TensorDataset": _SOURCE_KIND},
    "python.data.ops.range_op": {"_RangeDataset": _SOURCE_KIND},
    "python.checkpoint.checkpoint": _from("tensorlet.train", "Checkpoint"),
    "python.eager.backprop": _from("tensorlet", "GradientTape"),
    "python.framework.test_util": {"disable_cudnn_autotune": f"{_DECORATORS}:unchanged"},
    "python.ops.control_flow_ops": {"get_enclosing_xla_context": _NO_EFFECT},
    "python.ops.ragged.ragged_map_ops": {"map_fn": f"{_KERAS_SUPPORT}:map_ragged"},
    "python.ops.ragged.ragged_util": _from(_KERAS_SUPPORT, "assert_splits_match"),
    "python.ops.variable_scope": _from(_V1, "get_variable variable_creator_scope variable_scope")
    | {"_get_default_variable_store": "tensorlet.objects.v1.variable_scopes:variable_store"},
    "python.pywrap_tfe": {"TF_ListPluggablePhysicalDevices": _NO_EFFECT},
    "python.saved_model.model_utils.mode_keys": _from(_KERAS_SUPPORT, "KerasModeKeys"),
    "python.util.deprecation": _all(f"{_DECORATORS}:leave_unchanged", "deprecated deprecated_args deprecated_endpoints")
    | {"silence": "contextlib:nullcontext"},
    "python.util.dispatch": _DISPATCH,
    "python.util.tf_contextlib": _from("contextlib", "contextmanager"),
    "python.util.tf_decorator": _CHAINS,
    "tools.docs.doc_controls": _all(
        f"{_DECORATORS}:unchanged",
        "do_not_doc_in_subclasses do_not_doc_inheritable do_not_generate_docs doc_in_current_and_subclasses "
        "doc_private for_subclass_implementers",
    ),
    "__internal__.autograph": _from("tensorlet.objects.autograph.status", "control_status_ctx")
    | _from("tensorlet.objects.autograph.conversion", "tf_convert"),
    "__internal__.distribute": _from(_ONE_REPLICA, "strategy_supports_no_merge_call variable_sync_on_read_context")
    | _from(_MANY_REPLICAS, "ShardedVariable"),
    "__internal__.distribute.interim": _from(_ONE_REPLICA, "maybe_merge_call"),
    "python.distribute.cluster_resolver": _from(_MANY_REPLICAS, "SimpleClusterResolver"),
    "python.distribute.distribute_utils": _from(_ONE_REPLICA, "cache_variable_reads"),
    "python.distribute.input_lib": _from(_MANY_REPLICAS, "DistributedDataset DistributedIterator"),
    "__internal__": {
        "CompositeTensor": "tensorlet.core.type_specs:CompositeTensor",
        "EagerTensor": f"{_EXECUTION}:EagerTensor",
        "load_context": "tensorlet.dropin._thin.tracking:load_context",
        "FuncGraph": f"{_EXECUTION}:NamedGraph",
        "get_name_scope": "tensorlet:get_current_name_scope",
        **_from("tensorlet.dropin._thin.node_defs", "create_c_op record_gradient"),
        **{
            f"register_{name}_function": _NO_EFFECT
            for name in ("call_context", "clear_session", "get_session", "load_context", "load_model")
        },
    },
    "__internal__.eager_context": _from(_EXECUTION, "eager_mode"),
    "__internal__.smart_cond": _SMART_COND,
    "__internal__.tf2": _VERSION_2,
    "__internal__.types": {"Tensor": "tensorlet.core.operators:AnyTensor"},
    "python.eager.context": _from(_EXECUTION, "async_wait context eager_mode")
    | _from(_V1, "executing_eagerly")
    | _from(_KERAS_SUPPORT, "get_config get_device_name"),
    "python.framework.composite_tensor": _from("tensorlet.core.type_specs", "CompositeTensor"),
    "python.framework.config": {
        "disable_op_determinism": "tensorlet.dropin._additions:Determinism.disable",
        "enable_op_determinism": "tensorlet.dropin._additions:Determinism.enable",
        "is_op_determinism_enabled": "tensorlet.dropin._additions:Determinism.is_enabled",
    },
    "python.framework.smart_cond": _SMART_COND,
    "python.framework.tensor_util": _from("tensorlet", "is_tensor make_tensor_proto")
    | {"constant_value": "tensorlet:get_static_value", "is_tf_type": "tensorlet:is_tensor"},
    "python.framework.type_spec": _from("tensorlet", "TypeSpec type_spec_from_value"),
    "python.tf2": _VERSION_2,
    "types.experimental": {
        "ConcreteFunction": "tensorlet.objects.concrete:ConcreteFunction",
        **dict.fromkeys(["GenericFunction", "PolymorphicFunction"], "tensorlet.objects.functions:Function"),
    },
    "core.example.example_pb2": _from(_MESSAGES, "Example SequenceExample"),
    "core.example.feature_pb2": _from(
        _MESSAGES, "BytesList Feature FeatureList FeatureLists Features FloatList Int64List"
    ),
    "core.framework.attr_value_pb2": _from(_MESSAGES, "AttrValue"),
    "core.framework.graph_pb2": _from(_MESSAGES, "GraphDef"),
    "core.framework.node_def_pb2": _from(_MESSAGES, "NodeDef"),
    "core.framework.summary_pb2": _from(_MESSAGES, "HistogramProto Summary SummaryMetadata"),
    "core.util.event_pb2": _from(_MESSAGES, "Event SessionLog TaggedRunMetadata"),
    "python.summary.summary_iterator": _from(f"{_V1}.train", "summary_iterator"),
    "core.framework.tensor_pb2": _from(_MESSAGES, "TensorProto"),
    "core.framework.tensor_shape_pb2": _from(_MESSAGES, "TensorShapeProto"),
    # `_protos.py` fills the empty ones.
    "core.framework.types_pb2": {},
    "core.protobuf.error_codes_pb2": {},
    "core.protobuf.named_tensor_pb2": {},
    "core.protobuf.config_pb2": _from(_MESSAGES, "ConfigProto GPUOptions RunMetadata RunOptions")
    | _from(_MESSAGES, "GraphOptions OptimizerOptions")
    | _from(_KERAS_SUPPORT, "CallableOptions"),
    "core.protobuf.meta_graph_pb2": _from(_MESSAGES, "MetaGraphDef SignatureDef TensorInfo"),
    "core.protobuf.rewriter_config_pb2": _from(_MESSAGES, "RewriterConfig"),
    "core.protobuf.saver_pb2": _from(_MESSAGES, "SaverDef"),
    "core.protobuf.saved_model_pb2": _from(_MESSAGES, "SavedModel"),
    "python.client.session": _from(_V1, "InteractiveSession Session"),
    "python.framework.importer": _from(_V1, "import_graph_def"),
    "python.framework.ops": _from(
        _V1,
        "Graph GraphKeys Operation Tensor convert_to_tensor device disable_eager_execution enable_eager_execution "
        "get_default_graph name_scope reset_default_graph",
    )
    | _from(_KERAS_SUPPORT, "convert_to_tensor_or_composite"),
    "python.ops.linalg.sparse.sparse_csr_matrix_ops": _from(
        "tensorlet.dropin._thin.sparse_matrices",
        "csr_sparse_matrix_to_sparse_tensor sparse_matrix_sparse_mat_mul sparse_tensor_to_csr_sparse_matrix",
    ),
    "python.ops.math_ops": _from("tensorlet.math", "abs exp is_nan log_sigmoid sigmoid softplus tanh"),
    "python.ops.gen_math_ops": _from("tensorlet.math", "cos erf sin square"),
    "python.ops.gen_nn_ops": _from("tensorlet.nn", "elu relu selu softsign"),
    "python.ops.nn_impl": _from("tensorlet.nn", "swish"),
    "python.ops.nn_ops": _from("tensorlet.nn", "gelu leaky_relu relu6")
    | {f"{name}_v2": f"tensorlet.nn:{name}" for name in ("crelu", "log_softmax", "softmax")},
    "python.ops.init_ops": _initializers(
        _V1,
        "constant glorot_normal glorot_uniform ones orthogonal random_normal random_uniform truncated_normal "
        "variance_scaling zeros",
    ),
    "python.ops.init_ops_v2": _initializers("tensorlet", "constant ones random_normal random_uniform zeros"),
    "compiler.tf2xla.python.xla": _from("tensorlet.dropin._thin.xla", "dynamic_slice dynamic_update_slice"),
    "python.framework.sparse_tensor": _from("tensorlet", "SparseTensor SparseTensorSpec"),
    "python.framework.tensor": _from("tensorlet", "Tensor TensorSpec"),
    "python.ops.ragged.ragged_tensor": _from("tensorlet", "RaggedTensor RaggedTensorSpec"),
    "python.framework.tensor_shape": _from(_V1, "TensorShape"),
    "__internal__.tracking": _TRACKABLE
    | _TRACKING
    | _CONTAINERS
    | _from("tensorlet.dropin._thin.tracking", "ObjectGraphView streaming_restore")
    | _all(_NO_EFFECT, "register_session_provider"),
    "__internal__.saved_model": {
        "decode_proto": "tensorlet.objects.structures:decode_structure",
        "load_partial": "tensorlet.saving.reviving:load_partial",
        "parse_saved_model": "tensorlet.dropin._thin.tracking:parse_saved_model",
    },
    "__internal__.saved_model.load": _from(
        "tensorlet.saving.revived_types",
        "VersionedTypeRegistration get_setter register_revived_type registered_identifiers",
    ),
    "python.saved_model.load_context": _from("tensorlet.dropin._thin.tracking", "get_load_options load_context"),
    "python.saved_model.save": _from("tensorlet.dropin._thin.tracking", "save_and_return_nodes"),
    "python.util.tf_inspect": _from("inspect", "getfullargspec"),
    "python.ops.lookup_ops": {"LookupInterface": "tensorlet.objects.tables:LookupTable"},
    "python.trackable.base": _TRACKING,
    "python.trackable.data_structures": _CONTAINERS
    | _from("tensorlet.objects.containers", "ListWrapper NoDependency")
    | {"_DictWrapper": "tensorlet.objects.containers:DictWrapper", "wrap_or_unwrap": _CONTAINERS["wrap"]},
    "python.trackable.resource": _from("tensorlet.objects.tracking", "TrackableResource")
    | _from("tensorlet.saving.restored", "RestoredResource"),
    "python.trackable.autotrackable": _TRACKABLE,
    "python.training.tracking.tracking": _TRACKABLE,
}
