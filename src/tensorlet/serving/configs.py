"""Reads and checks the config files: models, batching, monitoring and TLS."""

from __future__ import annotations

import os
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.filesystem.paths import is_local
from tensorlet.formats.reading import read_message
from tensorlet.serving import protocol
from tensorlet.serving.faults import invalid
from tensorlet.serving.options import ServerOptions

METRICS_PATH = "/monitoring/prometheus/metrics"


def _read_or_default(path: str, message_type: Any) -> Any:
    return read_message(path, message_type) if path and filesystem.for_path(path).size(path) else message_type()


def model_config(options: ServerOptions) -> Any:
    """The ModelServerConfig that the flags give."""
    if options.model_config_file:
        return read_message(options.model_config_file, protocol.ModelServerConfig)
    config, path = protocol.ModelServerConfig(), options.model or options.model_base_path
    whole = os.path.abspath(path) if is_local(path) else path.partition("?")[0].rstrip("/")
    name = os.path.basename(whole).partition(".")[0] if options.model else ""
    config.model_config_list.config.add(name=options.model_name or name or "default", base_path=path)
    return config


def models_of(config: Any) -> dict[str, Any]:
    """Each ModelConfig by its name."""
    if not config.HasField("model_config_list"):
        raise invalid("A ModelServerConfig needs a model_config_list")
    models: dict[str, Any] = {}
    for model in config.model_config_list.config:
        if not model.name or not model.base_path:
            raise invalid("Each model in the config needs a name and a base_path")
        if model.name in models:
            raise invalid(f"The config lists the model {model.name} more than once")
        if model.model_platform not in ("", "tensorflow") or model.model_type == model.OTHER:
            raise invalid(f'The model_platform of {model.name} must be "tensorflow"')
        if model.HasField("logging_config"):
            message = f"{model.name} has a logging_config, and logging requests is not implemented"
            raise errors.UnimplementedError(None, None, message)
        models[model.name] = model
    return models


@dataclass(frozen=True)
class BatchRules:
    most_rows: int
    """In one call of the model."""
    largest_request: int
    """In rows. It exceeds `most_rows` if large requests are to be split."""
    patience: float
    """How many seconds a request waits for others to fill its batch."""
    queued_batches: int
    sizes: tuple[int, ...]
    """If there are any, batches are filled up to one of these."""
    threads: int


def batch_rules(path: str) -> BatchRules:
    """From a BatchingParameters file, or with no path the defaults."""
    given = _read_or_default(path, protocol.BatchingParameters)

    def number(name: str, default: int, least: int = 1) -> int:
        if not given.HasField(name):
            return default
        if (value := getattr(given, name).value) < least:
            raise invalid(f"{name} in {path} must be at least {least}, not {value}")
        return value

    most = largest = number("max_batch_size", 1000)
    if given.enable_large_batch_splitting.value:
        most = number("max_execution_batch_size", largest)
    if most > largest:
        raise invalid(f"max_execution_batch_size in {path} must not exceed max_batch_size")
    sizes = tuple(given.allowed_batch_sizes)
    if sizes and (sizes[-1] != most or any(a >= b for a, b in pairwise((0, *sizes)))):
        raise invalid(f"allowed_batch_sizes in {path} must rise, and end with the largest batch, {most}")
    patience = number("batch_timeout_micros", 0, least=0) / 1e6
    return BatchRules(
        most, largest, patience, number("max_enqueued_batches", 10), sizes, number("num_batch_threads", 0)
    )


def batch_rules_for(folder: str, options: ServerOptions, common: BatchRules | None) -> BatchRules | None:
    """Where each model has its own parameters, one that has none is not batched."""
    if not options.enable_per_model_batching_parameters:
        return common
    path = filesystem.join(folder, "batching_params.pbtxt")
    return batch_rules(path) if filesystem.for_path(path).exists(path) else None


def metrics_path(options: ServerOptions) -> str | None:
    given = _read_or_default(options.monitoring_config_file, protocol.MonitoringConfig).prometheus_config
    if given.enable and not options.rest_port:
        raise invalid("Metrics are served on the REST port, so --monitoring_config_file needs --rest_api_port")
    return "/" + (given.path or METRICS_PATH).removeprefix("/") if given.enable else None


def tls_config(options: ServerOptions) -> Any:
    """An SSLConfig, or None."""
    if not (path := options.ssl_config_file):
        return None
    try:
        config = read_message(path, protocol.SSLConfig)
    except errors.DataLossError:  # whose message would quote the key
        raise invalid(f"{path} is not an SSLConfig in text format. In its strings, write line breaks as \\n") from None
    for name in ("server_key", "server_cert", *["custom_ca"] * config.client_verify):
        if "-----BEGIN" not in getattr(config, name):
            raise invalid(f"{name} in {path} must hold the PEM text itself")
    return config
