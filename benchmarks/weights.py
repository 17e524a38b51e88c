"""Weights that make an untrained Keras model worth checking. Works on Keras 3 and tf-keras models."""

from collections.abc import Iterator
from typing import Any

import numpy as np


def layers_of(model: Any) -> Iterator[Any]:
    """Every layer of a model, those of nested models included."""
    for layer in getattr(model, "layers", ()):
        yield layer
        yield from layers_of(layer)


def enliven(model: Any, batch: Any, rng: np.random.Generator) -> None:
    """Randomises weights that start as constants, and gives batch norms the statistics of `batch`.

    Fresh biases are 0 and fresh scales 1, so an engine that dropped them would pass. With fresh batch-norm
    statistics, a deep model's outputs fade to a constant.
    """
    for weight in model.trainable_weights:
        value = np.asarray(weight.numpy())
        if value.dtype.kind != "f" or not value.size or np.ptp(value) != 0:
            continue
        start = float(value.flat[0])
        if start == 0:
            fresh = rng.normal(0, 0.1, value.shape)
        else:  # A tiny scale, as on ConvNeXt's residual branches, would hide the whole branch.
            fresh = np.copysign(max(abs(start), 0.2), start) * rng.uniform(0.8, 1.2, value.shape)
        weight.assign(np.asarray(fresh, value.dtype))

    norms = [layer for layer in layers_of(model) if hasattr(layer, "moving_variance")]
    if not norms:
        return
    momenta = [norm.momentum for norm in norms]
    for norm in norms:
        norm.momentum = 0.0
    model(batch, training=True)
    for norm, momentum in zip(norms, momenta):
        norm.momentum = momentum
