"""The server's flags. The command line is made from this table, and imports it for `--help`, so it stays light."""

import os
from dataclasses import dataclass
from typing import Annotated, get_type_hints

from tensorlet.base.settings import PRECISIONS

GRPC_PORT, REST_PORT = 8500, 8501


@dataclass(frozen=True)
class ServerOptions:
    """A field has its help, and a number its least value. All but the last group are TensorFlow Serving's."""

    model: str = ""
    """The short way: one model, or a folder of versions."""

    model_name: Annotated[str, "The model's name in requests. By default `default`, or the name of MODEL."] = ""
    model_base_path: Annotated[str, "A folder or URI that holds numbered version folders."] = ""
    model_config_file: Annotated[str, "A ModelServerConfig file, in place of the two flags above."] = ""
    model_config_file_poll_wait_seconds: Annotated[float, "Seconds between readings of it; 0 reads it once.", 0] = 0
    file_system_poll_wait_seconds: Annotated[float, "Seconds between looks for new versions; 0 looks once.", 0] = 1
    allow_version_labels_for_unavailable_models: Annotated[bool, "Let a new label name any version."] = False
    max_num_load_retries: Annotated[int, "Further tries for a version that failed, and has not changed.", 0] = 5
    load_retry_interval_micros: Annotated[int, "The wait before each."] = 60_000_000
    num_load_threads: Annotated[int, "How many models may load at once; 0 is one.", 0] = 0
    flush_filesystem_caches: Annotated[bool, "Drop the cached blocks of remote files after loading."] = True
    saved_model_tags: Annotated[str, "The tags of the meta graph, with commas between them."] = "serve"
    enable_model_warmup: Annotated[bool, "Replay assets.extra/tf_serving_warmup_requests."] = True
    num_request_iterations_for_warmup: Annotated[int, "How often to replay each; 0 is once.", 0] = 0
    enable_signature_method_name_check: Annotated[bool, "Require a signature's method to fit the call."] = False

    port: Annotated[int, "The port for gRPC; 0 is none.", 0] = GRPC_PORT
    grpc_socket_path: Annotated[str, "A Unix socket for gRPC."] = ""
    grpc_channel_arguments: Annotated[str, "gRPC's own settings, as NAME=VALUE,NAME=VALUE."] = ""
    grpc_max_threads: Annotated[int, "How many gRPC requests are worked on at once; 0 is any number.", 0] = 0
    enable_grpc_healthcheck_service: Annotated[bool, "Answer grpc.health.v1.Health."] = True
    enable_serialization_as_tensor_content: Annotated[bool, "Put Predict's outputs in tensor_content."] = False
    rest_api_port: Annotated[int | None, f"The port for REST. By default none, but {REST_PORT} with MODEL.", 0] = None
    rest_api_num_threads: Annotated[int, "How many REST requests are worked on at once; 0 is any number.", 0] = 0
    rest_api_timeout_in_ms: Annotated[int, "The deadline of a REST request; 0 is none.", 0] = 30_000
    rest_api_enable_cors_support: Annotated[bool, "Let the web pages of any site call it."] = False
    ssl_config_file: Annotated[str, "An SSLConfig file, which turns TLS on for both ports."] = ""
    monitoring_config_file: Annotated[str, "A MonitoringConfig file, for Prometheus metrics on the REST port."] = ""

    enable_batching: Annotated[bool, "Run waiting requests together."] = False
    batching_parameters_file: Annotated[str, "A BatchingParameters file."] = ""
    enable_per_model_batching_parameters: Annotated[bool, "Read them from each batching_params.pbtxt."] = False
    tensorflow_intra_op_parallelism: Annotated[int, "The threads for one call; 0 is automatic.", 0] = 0
    tensorflow_inter_op_parallelism: Annotated[int, "How many calls run at once; 0 is automatic.", 0] = 0
    tensorflow_session_parallelism: Annotated[int, "Sets both.", 0] = 0

    host: Annotated[str, "The address to listen on. 0.0.0.0 is every network."] = "127.0.0.1"
    workers: Annotated[int, "How many processes share the ports.", 1] = 1
    precision: Annotated[str, "bfloat16 lets products be rounded to it, on a CPU where that is quicker."] = ""
    enable_config_reload: Annotated[bool, "Let any client choose the models, by HandleReloadConfigRequest."] = False
    rest_api_without_tls: Annotated[bool, "Leave REST plain in spite of --ssl_config_file."] = False
    max_request_bytes: Annotated[int, "The largest request, and the most that its tensors may hold.", 1] = 64 << 20
    max_queued_requests: Annotated[int, "How many requests a process takes on at once.", 1] = 256
    max_queued_bytes: Annotated[int, "How many bytes they may have together.", 1] = 512 << 20
    drain_seconds: Annotated[float, "How long requests have to finish after SIGTERM.", 0] = 25

    def __post_init__(self) -> None:
        for name, hint in get_type_hints(type(self), include_extras=True).items():
            for least in getattr(hint, "__metadata__", ())[1:]:
                if (value := getattr(self, name)) is not None and not value >= least:
                    raise ValueError(f"--{name} must be at least {least}, not {value}.")
        if fault := next((message for is_wrong, message in self._faults() if is_wrong), None):
            raise ValueError(fault)

    def _faults(self) -> list[tuple[object, str]]:
        sources = [self.model, self.model_base_path or self.model_config_file]
        batches = self.batching_parameters_file or self.enable_per_model_batching_parameters
        threads = self.tensorflow_intra_op_parallelism or self.tensorflow_inter_op_parallelism
        return [
            (sum(map(bool, sources)) != 1, "Give one of MODEL, --model_base_path and --model_config_file."),
            (self.precision not in ("", *PRECISIONS), "--precision is float32 or bfloat16. See tensorlet quantize."),
            (not (self.port or self.rest_port or self.grpc_socket_path), "Give --port or --rest_api_port."),
            (max(self.port, self.rest_port) > 65535, "A port is at most 65535."),
            (self.port and self.port == self.rest_port, "--port and --rest_api_port must differ."),
            (not self.host, "--host is empty. To listen on every network, give 0.0.0.0."),
            (batches and not self.enable_batching, "Batching parameters are given, but --enable_batching is not."),
            (
                threads and self.tensorflow_session_parallelism,
                "--tensorflow_session_parallelism does not go with the intra_op and inter_op flags.",
            ),
            (self.workers > 1 and os.name != "posix", "--workers needs a system on which processes can share a port."),
            (self.workers > 1 and self.grpc_socket_path, "Several --workers cannot share a --grpc_socket_path."),
            (self.max_queued_bytes < self.max_request_bytes, "--max_queued_bytes is less than --max_request_bytes."),
        ]

    @property
    def rest_port(self) -> int:
        return REST_PORT * bool(self.model) if self.rest_api_port is None else self.rest_api_port

    def address(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"


_TFLITE = "Tensorlet does not read .tflite files"
_XLA = "models that were saved with jit_compile need no flag"
REFUSED = {
    "enable_profiler": "there is no profiler service. Use `tensorlet explain`",
    "mixed_precision": "lower precision is not implemented",
    "num_tflite_interpreters_per_pool": _TFLITE,
    "num_tflite_pools": _TFLITE,
    "num_unload_threads": "a version is freed when its last request ends",
    "per_process_gpu_memory_fraction": "the server runs models on the CPU",
    "platform_config_file": "SavedModels are the only platform",
    "prefer_tflite_model": _TFLITE,
    "remove_unused_fields_from_bundle_metagraph": "a graph is read as it is needed",
    "skip_initialize_tpu": "there are no TPUs",
    "tensorflow_session_config_file": "there is no session. For threads, use --tensorflow_intra_op_parallelism",
    "thread_pool_factory_config_file": "it names C++ classes. For threads, use --tensorflow_intra_op_parallelism",
    "use_alts_credentials": "ALTS is not implemented. Use --ssl_config_file",
    "xla_cpu_compilation_enabled": _XLA,
    "xla_gpu_compilation_enabled": _XLA,
}
"""TensorFlow Serving's other flags, and why each means nothing here."""
