"""Exported libraries against the Python call and LiteRT. Run with `python -m benchmarks.exported`."""
