"""Tensorlet: TensorFlow's runtime, rewritten in Python. Use it as `import tensorlet as tf`.

Each name is imported when it is first used, so importing the package costs next to nothing. Editors read the
names from `__init__.pyi`, which `python -m tools.write_stubs` writes from the table here.
"""

import os as _os

from tensorlet.api import lazy_names as _lazy_names

__version__ = "0.1.0"

# The modules in api/ are the public ones: this makes api/errors.py importable as `tensorlet.errors`, and so on.
__path__.append(_os.path.join(_os.path.dirname(__file__), "api"))

_NAMES = {
    "tensorlet": (
        "autograph distribute profiler summary "
        "data "
        "autodiff quantization sets "
        "feature_column "
        "audio bitwise compat config debugging devices distributed dropin dtypes errors experimental filesystem image "
        "initializers io linalg lookup math monitoring nest nn optimizers plugins queue ragged random raw_ops "
        "saved_model signal sparse strings train"
    ),
    "tensorlet.api._logs": "get_logger",
    "tensorlet.autodiff.registering": "RegisterGradient no_gradient",
    "tensorlet.core.conversion": "register_tensor_conversion_function",
    "tensorlet.core.device_names": "DeviceSpec",
    "tensorlet.core.dtypes": (
        "DType as_dtype bfloat16 bool complex64 complex128 double float16 float32 float64 half int8 int16 int32 int64 "
        "qint8 qint16 qint32 quint8 quint16 resource string uint8 uint16 uint32 uint64 variant"
    ),
    "tensorlet.core.indexed_slices": "IndexedSlices",
    "tensorlet.core.shapes": "TensorShape",
    "tensorlet.core.tensors": "Tensor TensorSpec",
    "tensorlet.core.type_specs": "TypeSpec",
    "tensorlet.base.pickles": "_unpickle",
    "tensorlet.base.timeouts": "timeout",
    "tensorlet.tf_functions.array.creation": (
        "broadcast_dynamic_shape broadcast_static_shape ensure_shape eye fill fingerprint get_static_value identity "
        "identity_n is_tensor linspace meshgrid newaxis one_hot ones ones_like range rank sequence_mask shape shape_n "
        "size stop_gradient timestamp zeros zeros_like"
    ),
    "tensorlet.tf_functions.debugging": "Assert assert_equal assert_greater assert_less assert_rank print",
    "tensorlet.tf_functions.math.elementwise": (
        "acos acosh asin asinh atan atan2 atanh cos cosh equal exp floor greater greater_equal less less_equal "
        "logical_and logical_not logical_or maximum minimum multiply negative not_equal pow realdiv sigmoid sign sin "
        "sinh sqrt square subtract tan tanh truncatediv truncatemod"
    ),
    "tensorlet.tf_functions.random.initializers": (
        "constant_initializer ones_initializer random_normal_initializer random_uniform_initializer zeros_initializer"
    ),
    "tensorlet.tf_functions.inspection": (
        "executing_eagerly inside_function is_symbolic_tensor make_ndarray make_tensor_proto type_spec_from_value"
    ),
    "tensorlet.tf_functions.math.matrices": "eig eigvals matrix_square_root",
    "tensorlet.tf_functions.math.numbers": (
        "abs add add_n bitcast cast clip_by_global_norm clip_by_norm clip_by_value complex divide round saturate_cast "
        "scalar_mul truediv"
    ),
    "tensorlet.tf_functions.math.products": "einsum matmul norm tensordot",
    "tensorlet.tf_functions.math.reductions": (
        "argmax argmin cumsum histogram_fixed_width histogram_fixed_width_bins reduce_all reduce_any reduce_logsumexp "
        "reduce_max reduce_mean reduce_min reduce_prod reduce_sum"
    ),
    "tensorlet.tf_functions.array.selection": (
        "argsort boolean_mask dynamic_partition dynamic_stitch gather gather_nd scatter_nd searchsorted slice sort "
        "strided_slice tensor_scatter_nd_add tensor_scatter_nd_max tensor_scatter_nd_min tensor_scatter_nd_sub "
        "tensor_scatter_nd_update unique unique_with_counts unravel_index where"
    ),
    "tensorlet.tf_functions.array.shaping": (
        "batch_to_space broadcast_to concat expand_dims pad parallel_stack repeat required_space_to_batch_paddings "
        "reshape reverse reverse_sequence roll space_to_batch space_to_batch_nd split squeeze stack tile transpose "
        "unstack"
    ),
    "tensorlet.tf_functions.sparse": "edit_distance",
    "tensorlet.tf_functions.strings": "as_string",
    "tensorlet.objects.critical_sections": "CriticalSection",
    "tensorlet.objects.composite": "IndexedSlicesSpec RaggedTensor RaggedTensorSpec SparseTensor SparseTensorSpec",
    "tensorlet.objects.tracing.control_flow": "case cond switch_case while_loop",
    "tensorlet.objects.tracing.func_graph": "init_scope",
    "tensorlet.objects.data.optionals": "OptionalSpec",
    "tensorlet.objects.functions": "function",
    "tensorlet.objects.gradients.gradient_tape": (
        "GradientTape UnconnectedGradients custom_gradient grad_pass_through recompute_grad"
    ),
    "tensorlet.objects.graphs.graph": "Graph",
    "tensorlet.objects.tracing.mapping": "foldl foldr map_fn scan vectorized_map",
    "tensorlet.objects.module": "Module",
    "tensorlet.objects.graphs.ordering": "control_dependencies get_current_name_scope group name_scope no_op tuple",
    "tensorlet.objects.data.elements": "NoneTensorSpec",
    "tensorlet.objects.tracing.py_functions": "numpy_function py_function",
    "tensorlet.objects.graphs.symbolic": "Operation",
    "tensorlet.objects.tensor_array": "TensorArray TensorArraySpec",
    "tensorlet.objects.v1.gradients": "AggregationMethod gradients hessians",
    "tensorlet.objects.v1.importing": "import_graph_def",
    "tensorlet.objects.values": "constant convert_to_tensor",
    "tensorlet.objects.variables": "Variable VariableAggregation VariableSynchronization variable_creator_scope",
    "tensorlet.capi.plugins.libraries": "load_library load_op_library",
    "tensorlet.runtime.devices.device_scope": "device",
    "tensorlet.saving.loading": "load",
    "tensorlet.tf_functions.plain_ops": (
        "approx_top_k conv extract_volume_patches guarantee_const "
        "ragged_fill_empty_rows ragged_fill_empty_rows_grad random_index_shuffle"
    ),
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
