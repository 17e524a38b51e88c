"""Importing the packages that only an extra installs."""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from typing import Any

_PACKAGES = {
    "chunked": "brotli",
    "cluster": "dask distributed",
    "forests": "ydf",
    "gcs": "gcsfs",
    "http": "aiohttp",
    "image": "isal pillow simplejpeg",
    "keras": "keras",
    "metrics": "prometheus-client",
    "s3": "s3fs",
    "serve": "grpcio aiohttp orjson prometheus-client",
    "sobol": "scipy",
    "tables": "pyarrow",
    "text": "sentencepiece==0.2.1",
}


def advice(extra: str) -> str:
    return f"Install the extra tensorlet[{extra}], or: pip install {_PACKAGES[extra]}"


def absence(module: str, extra: str) -> str | None:
    """How to say that an op cannot run for want of a module, or None if that is there. It imports nothing."""
    return None if find_spec(module) else f"without the extra tensorlet[{extra}] (pip install {_PACKAGES[extra]})"


def require(module: str, purpose: str, extra: str) -> Any:
    """The module, or an ImportError that says what needs it and how to get it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(f"{purpose} needs a package that is missing ({error}). {advice(extra)}") from None
