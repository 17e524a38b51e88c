"""A frozen int8 network of the kind that Intel's tools write, with random weights that oneDNN multiplies exactly."""

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.op_def_library import apply_op

raw = tf.raw_ops


def intel_graph(side, width, blocks):
    """The graph, from `image` to `logits`, and the names of the levels on the way."""
    rng, stages = np.random.default_rng(0), []

    def weights(shape, depth, count):
        reach = np.float32(rng.uniform(0.8, 1.2, count) * 4.5 / depth**0.5)
        return tf.constant(rng.integers(-32, 33, shape) * 2, tf.qint8), -reach, reach

    def kept(result):
        stages.append(result[0].name)
        return result

    def convolved(kind, x, size, outputs, stride=1, summand=None):
        channels, depthwise = x[0].shape[-1], kind.startswith("Depthwise")
        count = channels if depthwise else outputs
        filters, low, high = weights((size, size, channels, outputs), size**2 * (1 if depthwise else channels), count)
        given = dict(zip(["input", "min_input", "max_input"], x), filter=filters, min_filter=low, max_filter=high)
        given |= dict(zip(["summand", "min_summand", "max_summand"], summand or ()))
        given |= {"min_freezed_output": 0.0 if "Relu" in kind else -6.0, "max_freezed_output": 6.0}
        window = {"strides": [1, stride, stride, 1], "padding": "SAME"}
        bias = np.float32(rng.normal(0, 0.3, count))
        return kept(getattr(raw, f"Quantized{kind}AndRequantize")(**given, bias=bias, **window))

    def pooled(pool, x, size, stride):
        window = {"ksize": [1, size, size, 1], "strides": [1, stride, stride, 1], "padding": "SAME"}
        return kept(pool(input=x[0], min_input=x[1], max_input=x[2], **window))

    with tf.Graph().as_default() as graph:
        image = tf.compat.v1.placeholder(tf.float32, [None, side, side, 3], "image")
        x = kept(tf.quantization.quantize(image, -2.7, 2.6, tf.qint8, "SCALED", "HALF_TO_EVEN"))
        x = pooled(raw.QuantizedMaxPool, convolved("Conv2DWithBiasAndRelu", x, 3, width, 2), 3, 2)
        for _ in range(blocks):
            y = convolved("DepthwiseConv2DWithBiasAndRelu", x, 3, 1)
            x = convolved(
                "Conv2DWithBiasSignedSumAndRelu", y, 1, width, summand=convolved("Conv2DWithBias", x, 1, width)
            )
            x = convolved(
                "Conv2DWithBiasSumAndRelu", convolved("Conv2DWithBiasAndRelu", x, 3, width), 1, width, summand=x
            )
        values, lows, highs = zip(x, convolved("Conv2DWithBiasAndRelu", x, 1, width))
        x = kept(apply_op("QuantizedConcatV2", values=values, axis=3, input_mins=lows, input_maxes=highs))
        x = pooled(raw.QuantizedAvgPool, x, side // 4, side // 4)
        features = tf.reshape(tf.quantization.dequantize(*x, mode="SCALED"), [-1, 2 * width]) - 1
        x = kept(tf.quantization.quantize(features, -1.1, 5.0, tf.quint8, "MIN_FIRST"))
        matrix, low, high = weights((2 * width, 10), 2 * width, ())
        given = dict(zip(["a", "min_a", "max_a"], x), b=matrix, min_b=low, max_b=high)
        sums = raw.QuantizedMatMulWithBias(**given, bias=tf.constant(rng.integers(-999, 999, 10), tf.qint32))
        wanted = {"requested_output_min": -9.0, "requested_output_max": 9.0, "out_type": tf.qint8}
        x = kept(raw.Requantize(**dict(zip(["input", "input_min", "input_max"], sums)), **wanted))
        tf.identity(tf.quantization.dequantize(*x, mode="SCALED"), "logits")
    return graph.as_graph_def(), stages
