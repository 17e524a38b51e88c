"""Tensorlet against TensorFlow, XLA, ONNX Runtime, OpenVINO and LiteRT. Run with `python -m benchmarks`."""
