"""ResNet50 and the main benchmark's encoder, written once over each library's own layers. They need no TensorFlow.

A model asks for its weights by shape as it runs. They are seeded, so both libraries get the same ones.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn import functional

import tensorlet as tf


class Layers:
    def __init__(self) -> None:
        self._rng, self._weights, self._turns = np.random.default_rng(0), [], itertools.count()

    def run(self, model: Callable[..., Any], x: Any) -> Any:
        self._turns = itertools.count()
        return model(self, x)

    def weight(self, *shape: int, mean: float = 0.0) -> Any:
        if (turn := next(self._turns)) == len(self._weights):
            spread = 1 / math.sqrt(math.prod(shape[:-1])) if len(shape) > 1 else 0.1
            self._weights.append(self.held(self._rng.standard_normal(shape, np.float32) * spread + mean))
        return self._weights[turn]

    def statistics(self, channels: int) -> list[Any]:
        """A batch norm's mean, variance, scale and offset."""
        return [self.weight(channels, mean=mean) for mean in (0, 1, 1, 0)]

    def held(self, array: np.ndarray) -> Any:
        raise NotImplementedError


class OnTensorlet(Layers):
    relu, gelu = staticmethod(tf.nn.relu), staticmethod(tf.nn.gelu)

    def held(self, array: np.ndarray) -> Any:
        return array

    def image(self, x: Any) -> Any:
        return x

    def convolution(self, x: Any, filters: int, size: int, stride: int = 1) -> Any:
        edges = [[0, 0], *[[size // 2] * 2] * 2, [0, 0]]
        x = tf.nn.conv2d(x, self.weight(size, size, x.shape[-1], filters), stride, edges)
        mean, variance, scale, offset = self.statistics(filters)
        return tf.nn.batch_normalization(x, mean, variance, offset, scale, 1e-5)

    def max_pool(self, x: Any) -> Any:
        return tf.nn.max_pool2d(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), 3, 2, "VALID")

    def mean_pool(self, x: Any) -> Any:
        return tf.reduce_mean(x, [1, 2])

    def dense(self, x: Any, width: int) -> Any:
        return tf.matmul(x, self.weight(x.shape[-1], width)) + self.weight(width)

    def norm(self, x: Any) -> Any:
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + 1e-5) * self.weight(x.shape[-1], mean=1) + self.weight(x.shape[-1])

    def attend(self, parts: list[Any], heads: int) -> Any:
        q, k, v = (tf.transpose(tf.reshape(x, [*x.shape[:2], heads, -1]), [0, 2, 1, 3]) for x in parts)
        mixed = tf.nn.softmax(tf.matmul(q, k, transpose_b=True) / math.sqrt(q.shape[-1])) @ v
        return tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), parts[0].shape)


class OnTorch(Layers):
    relu, gelu = staticmethod(functional.relu), staticmethod(functional.gelu)

    def __init__(self, device: str, dtype: torch.dtype) -> None:
        super().__init__()
        self.device, self.dtype = device, dtype

    def held(self, array: np.ndarray) -> Any:
        weight = torch.from_numpy(array).to(self.device, self.dtype)
        if array.ndim == 4:
            return weight.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
        return weight.t().contiguous()

    def image(self, x: Any) -> Any:
        return x.permute(0, 3, 1, 2)

    def convolution(self, x: Any, filters: int, size: int, stride: int = 1) -> Any:
        x = functional.conv2d(x, self.weight(size, size, x.shape[1], filters), None, stride, size // 2)
        return functional.batch_norm(x, *self.statistics(filters))

    def max_pool(self, x: Any) -> Any:
        return functional.max_pool2d(x, 3, 2, 1)

    def mean_pool(self, x: Any) -> Any:
        return x.mean((2, 3))

    def dense(self, x: Any, width: int) -> Any:
        return functional.linear(x, self.weight(x.shape[-1], width), self.weight(width))

    def norm(self, x: Any) -> Any:
        return functional.layer_norm(x, x.shape[-1:], self.weight(x.shape[-1], mean=1), self.weight(x.shape[-1]))

    def attend(self, parts: list[Any], heads: int) -> Any:
        q, k, v = (x.unflatten(2, (heads, -1)).transpose(1, 2) for x in parts)
        return functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)


def resnet50(n: Any, x: Any) -> Any:
    x = n.max_pool(n.relu(n.convolution(n.image(x), 64, 7, 2)))
    for width, blocks in (64, 3), (128, 4), (256, 6), (512, 3):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            y = n.relu(n.convolution(n.relu(n.convolution(x, width, 1, stride)), width, 3))
            x = n.relu(n.convolution(y, 4 * width, 1) + (x if block else n.convolution(x, 4 * width, 1, stride)))
    return n.dense(n.mean_pool(x), 1000)


def encoder(n: Any, x: Any) -> Any:
    for _ in range(6):
        x = n.norm(x + n.dense(n.attend([n.dense(x, 384) for _ in "qkv"], 12), 384))
        x = n.norm(x + n.dense(n.gelu(n.dense(x, 1536)), 384))
    return x


MODELS = {
    "resnet50": (resnet50, (1, 224, 224, 3)),
    "resnet50_b32": (resnet50, (32, 224, 224, 3)),
    "encoder": (encoder, (1, 128, 384)),
    "encoder_b32": (encoder, (32, 128, 384)),
}
