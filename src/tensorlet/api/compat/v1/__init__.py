"""`tf.compat.v1`: graphs and sessions, and the rest of `tf` with version 1's names and parameters.

`_inheriting` explains how parameters are written.
"""

import tensorlet as _version2

from ._flat_names import FLAT_NAMES as _FLAT_NAMES
from ._inheriting import inherit as _inherit

_WITHOUT = (
    "devices distributed dropin eig eigvals filesystem inside_function load monitoring "
    "autodiff get_current_name_scope optimizers plugins profiler timeout"
)
_SOURCES = {
    __name__: (
        "app autograph data debugging distribute distributions experimental feature_column flags gfile graph_util "
        "image initializers io linalg logging losses manip math metrics mixed_precision nn python_io ragged random "
        "saved_model sparse spectral strings summary train"
    ),
    "tensorlet.formats.messages": (
        "AttrValue ConfigProto GPUOptions GraphDef GraphOptions MetaGraphDef NameAttrList NodeDef OptimizerOptions "
        "Event HistogramProto RunMetadata RunOptions SessionLog Summary SummaryMetadata TensorInfo"
    ),
    "tensorlet.objects.graphs.graph_scopes": "GraphKeys",
    "tensorlet.objects.graphs.graph": (
        "disable_eager_execution enable_eager_execution get_default_graph placeholder reset_default_graph"
    ),
    "tensorlet.objects.queues": "FIFOQueue PaddingFIFOQueue PriorityQueue QueueBase RandomShuffleQueue",
    "tensorlet.objects.sessions.session": "InteractiveSession Session SparseTensorValue get_default_session",
    "tensorlet.objects.v1.basics": (
        "add_to_collection add_to_collections assign assign_add assign_sub colocate_with "
        "convert_to_tensor executing_eagerly_outside_functions get_collection get_collection_ref global_variables "
        "global_variables_initializer is_variable_initialized local_variables local_variables_initializer "
        "name_scope placeholder_with_default sparse_placeholder tables_initializer trainable_variables "
        "variables_initializer Print assert_variables_initialized batch_scatter_update container "
        "convert_to_tensor_or_indexed_slices count_up_to model_variables moving_average_variables "
        "report_uninitialized_variables scatter_add scatter_div scatter_max scatter_min scatter_mul scatter_nd_add "
        "scatter_nd_sub scatter_nd_update scatter_sub scatter_update add_check_numerics_ops op_scope "
        "enable_resource_variables resource_variables_enabled"
    ),
    "tensorlet.objects.v1.control_flow": (
        "cond disable_control_flow_v2 disable_v2_behavior enable_control_flow_v2 enable_v2_behavior while_loop "
        "control_flow_v2_enabled"
    ),
    "tensorlet.objects.v1.variable_scopes": "AUTO_REUSE VariableScope get_variable_scope variable_scope",
    "tensorlet.objects.v1.readers": (
        "FixedLengthRecordReader IdentityReader ReaderBase TFRecordReader TextLineReader WholeFileReader"
    ),
    "tensorlet.tf_functions.named_variables": (
        "create_partitioned_variables get_local_variable get_variable no_regularizer"
    ),
    "tensorlet.objects.v1.partitions": (
        "fixed_size_partitioner min_max_variable_partitioner variable_axis_size_partitioner"
    ),
    "tensorlet.objects.v1.templates": "make_template",
    "tensorlet.objects.v1.wrapping": "wrap_function",
    "tensorlet.base.errors": "OpError",
    "tensorlet.core.dtypes": "QUANTIZED_DTYPES",
    "tensorlet.core.shapes": "Dimension",
    "tensorlet.tf_functions.version1": (
        "batch_gather batch_to_space clip_by_average_norm convert_to_tensor_or_indexed_slices "
        "convert_to_tensor_or_sparse_tensor device div floor_div py_func setdiff1d sparse_to_dense string_split "
        "to_bfloat16 to_complex128 to_complex64 to_double to_float to_int32 to_int64 where"
    ),
    "tensorlet.tf_functions.plain_ops": "arg_max arg_min sparse_matmul",
}
_PARAMETERS = {
    **dict.fromkeys(["ones_like", "zeros_like"], "tensor>input dtype= name= optimize>=True"),
    **dict.fromkeys(["shape", "size"], "input name= out_type="),
    "batch_to_space": "input crops block_size name= block_shape>block_size=",
    "boolean_mask": "tensor mask name='boolean_mask' axis=",
    "cond": "pred true_fn= false_fn= strict=False name= fn1>true_fn= fn2>false_fn=",
    "constant": "value dtype= shape= name='Const' verify_shape>!=False",
    "expand_dims": "input axis= name= dim>axis=",
    "gather": "params indices validate_indices= name= axis= batch_dims=0",
    "gather_nd": "params indices name= batch_dims=0 bad_indices_policy=''",
    "hessians": "ys xs name='hessians' colocate_gradients_with_ops>=False gate_gradients=False aggregation_method=",
    "import_graph_def": "graph_def input_map= return_elements= name= op_dict>= producer_op_list=",
    "quantize_v2": (
        "input min_range max_range T mode='MIN_COMBINED' name= round_mode='HALF_AWAY_FROM_ZERO' narrow_range=False "
        "axis= ensure_minimum_range=0.01"
    ),
    "pad": "tensor paddings mode='CONSTANT' name= constant_values=0",
    "reverse_sequence": "input seq_lengths seq_axis= batch_axis= name= seq_dim>seq_axis= batch_dim>batch_axis=",
    "squeeze": "input axis= name= squeeze_dims>axis=",
    "string_split": "source sep= skip_empty=True delimiter>sep= result_type='SparseTensor' name=",
    "tuple": "tensors name= control_inputs=",
    "transpose": "a perm= name='transpose' conjugate=False",
}
_ALIASES = _FLAT_NAMES | {
    "Variable": "tensorlet.objects.v1.variable_scopes:VariableV1",
    "batch_to_space_nd": "tensorlet:batch_to_space",
    "gradients": "tensorlet.objects.v1.gradients:gradients_v1",
    "quantize_v2": "tensorlet.quantization:quantize",
    "substr": "strings.substr",
    "NoGradient": "no_gradient",
    "NotDifferentiable": "no_gradient",
    "all_variables": "global_variables",
    "convert_to_tensor_or_sparse_tensor": "convert_to_tensor_or_indexed_slices",
    "initialize_all_tables": "tables_initializer",
    "initialize_all_variables": "global_variables_initializer",
    "initialize_local_variables": "local_variables_initializer",
    "initialize_variables": "variables_initializer",
    "tuple": "tensorlet:tuple",
    "where_v2": "tensorlet:where",
}
__getattr__, __dir__, __all__ = _inherit(
    __name__, _version2, without=_WITHOUT, sources=_SOURCES, parameters=_PARAMETERS, aliases=_ALIASES
)
