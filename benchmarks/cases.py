"""What is measured: each case is a model with one set of inputs, kept in a folder of its own."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

BASIC_PITCH = Path(__file__).resolve().parents[2] / "shared" / "models" / "basic_pitch" / "model"
TOLERANCE = 1e-3
LONGEST = 300
CALLS_PER_LENGTH = 3


@dataclass(frozen=True)
class Case:
    name: str
    group: str
    title: str
    batch: int = 1
    same_model_as: str | None = None

    @property
    def converts(self) -> bool:
        """Whether the engines that need a converted model take part."""
        return self.group in ("base", "added")


GROUPS = {"base": "Base models", "added": "Added models", "features": "Text and features", "open": "Open length"}

CASES = {
    case.name: case
    for case in [
        Case("mlp", "base", "MLP"),
        Case("lstm", "base", "LSTM"),
        Case("mobilenet_v2", "base", "MobileNetV2"),
        Case("resnet50", "base", "ResNet50"),
        Case("encoder", "base", "Encoder"),
        Case("densenet121", "added", "DenseNet121"),
        Case("convnext_tiny", "added", "ConvNeXt-Tiny"),
        Case("audio_conv1d", "added", "1-D audio net"),
        Case("basic_pitch", "added", "Basic Pitch"),
        Case("resnet50_b32", "added", "ResNet50, batch 32", 32, "resnet50"),
        Case("mlp_b32", "added", "MLP, batch 32", 32, "mlp"),
        Case("text", "features", "Text, batch 256", 256),
        Case("example", "features", "tf.Example, batch 256", 256),
        Case("encoder_open", "open", "Encoder, open length"),
    ]
}


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """The arrays of an .npz file, with strings as the object arrays that engines take."""
    with np.load(path) as file:
        arrays = dict(file)
    return {name: array.astype(object) if array.dtype.kind == "S" else array for name, array in arrays.items()}


def write_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    """Writes an .npz file, whole or not at all, without pickles."""
    stored = {name: array.astype(bytes) if array.dtype == object else array for name, array in arrays.items()}
    for name, array in arrays.items():
        if array.dtype == object and stored[name].tolist() != array.tolist():
            raise ValueError(f"A string in {name} ends in a zero byte, which an .npz file cannot hold")
    draft = path.with_suffix(".draft.npz")
    np.savez(draft, **stored)
    draft.replace(path)


def relative_error(got: dict[str, np.ndarray], expected: dict[str, np.ndarray]) -> float:
    """The largest error as a share of the largest value, in the worst output. A wrong shape or NaN is infinite."""
    worst = 0.0
    for name, want in expected.items():
        if name not in got or got[name].shape != want.shape or not np.isfinite(got[name]).all():
            return float("inf")
        worst = max(worst, float(np.abs(got[name] - want).max() / np.abs(want).max()))
    return worst
