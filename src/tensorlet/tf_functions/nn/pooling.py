"""Pooling, over one to three spatial axes."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from itertools import product
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.graphs.seeds import seed_attrs
from tensorlet.tf_functions.nn.windows import Axes, channels_last, spatial_rank
from tensorlet.tf_functions.operands import DTypeLike, TensorLike, integers


def _pool(
    op: str, layout: Axes, x: TensorLike, ksize: TensorLike, strides: TensorLike, padding: Any, name: str | None
) -> Tensor:
    return layout.apply(
        op + "3D" * (layout.spatial == 3), [layout.raised(x)], layout.attrs(padding, strides=strides, ksize=ksize), name
    )


def max_pool(
    input: TensorLike,
    ksize: TensorLike,
    strides: TensorLike,
    padding: Any,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The maximum of each window."""
    return _pool("MaxPool", Axes(spatial_rank(input), data_format), input, ksize, strides, padding, name)


def max_pool1d(
    input: TensorLike,
    ksize: TensorLike,
    strides: TensorLike,
    padding: Any,
    data_format: str = "NWC",
    name: str | None = None,
) -> Tensor:
    """The maximum of each window of sequences."""
    return _pool("MaxPool", Axes(1, data_format), input, ksize, strides, padding, name)


def max_pool2d(
    input: TensorLike,
    ksize: TensorLike,
    strides: TensorLike,
    padding: Any,
    data_format: str = "NHWC",
    name: str | None = None,
) -> Tensor:
    """The maximum of each window of images."""
    return _pool("MaxPool", Axes(2, data_format), input, ksize, strides, padding, name)


def max_pool3d(
    input: TensorLike,
    ksize: TensorLike,
    strides: TensorLike,
    padding: Any,
    data_format: str = "NDHWC",
    name: str | None = None,
) -> Tensor:
    """The maximum of each window of volumes."""
    return _pool("MaxPool", Axes(3, data_format), input, ksize, strides, padding, name)


def avg_pool(
    input: TensorLike,
    ksize: TensorLike,
    strides: TensorLike,
    padding: Any,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The mean of each window."""
    return _pool("AvgPool", Axes(spatial_rank(input), data_format), input, ksize, strides, padding, name)


def avg_pool1d(
    input: TensorLike,
    ksize: TensorLike,
    strides: TensorLike,
    padding: Any,
    data_format: str = "NWC",
    name: str | None = None,
) -> Tensor:
    """The mean of each window of sequences."""
    return _pool("AvgPool", Axes(1, data_format), input, ksize, strides, padding, name)


def avg_pool2d(
    input: TensorLike,
    ksize: TensorLike,
    strides: TensorLike,
    padding: Any,
    data_format: str = "NHWC",
    name: str | None = None,
) -> Tensor:
    """The mean of each window of images."""
    return _pool("AvgPool", Axes(2, data_format), input, ksize, strides, padding, name)


def avg_pool3d(
    input: TensorLike,
    ksize: TensorLike,
    strides: TensorLike,
    padding: Any,
    data_format: str = "NDHWC",
    name: str | None = None,
) -> Tensor:
    """The mean of each window of volumes."""
    return _pool("AvgPool", Axes(3, data_format), input, ksize, strides, padding, name)


def _dilated_pool(x: Tensor, window: list[int], kind: str, data_format: str | None, dilations: TensorLike) -> Tensor:
    """Joins a shifted slice for each place in the window."""
    rates, leading = integers(dilations, "dilations"), 1 + Axes(len(window), data_format).channels_first
    rates *= len(window) if len(rates) == 1 else 1
    shifts = [
        [slice(n * rate, (n + 1 - size) * rate or None) for n in range(size)]
        for size, rate in zip(window, rates, strict=True)
    ]
    parts = [x[(*[slice(None)] * leading, *place)] for place in product(*shifts)]
    return reduce(ops.Maximum, parts) if kind == "MAX" else ops.AddN(parts) / len(parts)


def pool(
    input: TensorLike,
    window_shape: TensorLike,
    pooling_type: str,
    strides: Any = None,
    padding: str = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """`max_pool` or `avg_pool`, for a `pooling_type` of "MAX" or "AVG"."""
    if pooling_type not in ("MAX", "AVG"):
        raise ValueError(f"`pooling_type` must be MAX or AVG, not {pooling_type!r}.")
    if dilations is not None and set(integers(dilations, "dilations")) != {1}:
        if padding != "VALID" or (strides is not None and set(integers(strides, "strides")) != {1}):
            raise ValueError(f"Dilated pooling needs VALID padding and strides of 1, not {padding!r} and {strides}.")
        return _dilated_pool(as_tensor(input), list(window_shape), pooling_type, data_format, dilations)
    return _pool(
        f"{pooling_type.title()}Pool", Axes(len(window_shape), data_format), input, window_shape, strides, padding, name
    )


def max_pool_with_argmax(
    input: TensorLike,
    ksize: TensorLike,
    strides: TensorLike,
    padding: Any,
    data_format: str = "NHWC",
    output_dtype: DTypeLike = dtypes.int64,
    include_batch_in_index: bool = False,
    name: str | None = None,
) -> Any:
    """`max_pool2d`, and the flat index of each maximum."""
    layout = channels_last(data_format)
    return ops.MaxPoolWithArgmax(
        input,
        ksize=layout.sizes(ksize, "ksize"),
        strides=layout.sizes(strides, "strides"),
        padding=padding,
        Targmax=output_dtype,
        include_batch_in_index=include_batch_in_index,
        name=name,
    )


def _fractional(op: str, title: str) -> Callable[..., Any]:
    def fractional(
        value: TensorLike,
        pooling_ratio: Any,
        pseudo_random: bool = False,
        overlapping: bool = False,
        seed: int = 0,
        name: str | None = None,
    ) -> Any:
        """Pools over randomly placed windows, to shrink by any ratio. Also gives the rows' and columns' borders."""
        ratios = Axes(2, None).sizes([pooling_ratio] if isinstance(pooling_ratio, float) else pooling_ratio, "ratio")
        if min(ratios) < 1 or ratios[0] != 1 or ratios[-1] != 1:
            raise ValueError(f"`pooling_ratio` must be 1 or more, and 1 for the batch and channels: {pooling_ratio}.")
        attrs = {"pseudo_random": pseudo_random, "overlapping": overlapping, **(seed_attrs(seed) if seed else {})}
        return getattr(ops, op)(value, pooling_ratio=ratios, deterministic=bool(seed), name=name, **attrs)

    fractional.__name__ = fractional.__qualname__ = title
    return fractional


fractional_avg_pool = _fractional("FractionalAvgPool", "fractional_avg_pool")
fractional_max_pool = _fractional("FractionalMaxPool", "fractional_max_pool")
