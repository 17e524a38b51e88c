"""What is measured: each case is a model with one set of inputs, kept in a folder of its own."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

Arrays = dict[str, np.ndarray]

BASIC_PITCH = Path(__file__).resolve().parents[2] / "shared" / "models" / "basic_pitch" / "model"
TOLERANCE = 1e-3
PRECISIONS = ("float32", "bfloat16", "int8")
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
    def model(self) -> str:
        return self.same_model_as or self.name

    @property
    def converts(self) -> bool:
        """Whether the engines that need a converted model take part."""
        return self.group not in ("features", "open", "generation")

    @property
    def is_trained(self) -> bool:
        return self.group in ("trained", "generation")

    @property
    def has_open_shapes(self) -> bool:
        """Whether every engine's model takes any number of sentences, of any length."""
        return self.model in ("minilm", "sst2")

    @property
    def has_attention(self) -> bool:
        return self.has_open_shapes or self.model in ("encoder", "vit")


GROUPS = {
    "base": "Base models",
    "added": "Added models",
    "untuned": "Models that nothing was tuned on",
    "trained": "Trained models",
    "generation": "Text generation",
    "features": "Text and features",
    "open": "Open length",
}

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
        Case("efficientnet_b0", "added", "EfficientNetB0"),
        Case("mixer", "added", "MLP-Mixer S/16"),
        Case("audio_conv1d", "added", "1-D audio net"),
        Case("basic_pitch", "added", "Basic Pitch"),
        Case("resnet50_b32", "added", "ResNet50, batch 32", 32, "resnet50"),
        Case("mlp_b32", "added", "MLP, batch 32", 32, "mlp"),
        Case("inception_v3", "untuned", "InceptionV3"),
        Case("xception", "untuned", "Xception"),
        Case("vit", "untuned", "ViT-S/16"),
        Case("minilm", "trained", "MiniLM, one sentence"),
        Case("minilm_b32", "trained", "MiniLM, 32 sentences", 32, "minilm"),
        Case("sst2", "trained", "DistilBERT, one sentence"),
        Case("sst2_b32", "trained", "DistilBERT, 32 sentences", 32, "sst2"),
        Case("resnet50_trained", "trained", "ResNet-50, trained"),
        Case("distilgpt2", "generation", "distilgpt2, 32 tokens"),
        Case("text", "features", "Text, batch 256", 256),
        Case("example", "features", "tf.Example, batch 256", 256),
        Case("encoder_open", "open", "Encoder, open length"),
    ]
}
LARGE = [
    name for name, case in CASES.items() if case.group not in ("features", "open") and case.model not in ("mlp", "lstm")
]


def read_arrays(path: Path) -> Arrays:
    """The arrays of an .npz file, with strings as the object arrays that engines take."""
    with np.load(path) as file:
        arrays = dict(file)
    return {name: array.astype(object) if array.dtype.kind == "S" else array for name, array in arrays.items()}


def write_arrays(path: Path, arrays: Arrays) -> None:
    """Writes an .npz file, whole or not at all, without pickles."""
    stored = {name: array.astype(bytes) if array.dtype == object else array for name, array in arrays.items()}
    for name, array in arrays.items():
        if array.dtype == object and stored[name].tolist() != array.tolist():
            raise ValueError(f"A string in {name} ends in a zero byte, which an .npz file cannot hold")
    draft = path.with_suffix(".draft.npz")
    np.savez(draft, **stored)
    draft.replace(path)


def relative_error(got: Arrays, expected: Arrays) -> float:
    """The largest error as a share of the largest value, in the worst output. A wrong shape or NaN is infinite.

    For tokens it is the share that differ.
    """
    worst = 0.0
    for name, want in expected.items():
        if name not in got or got[name].shape != want.shape or not np.isfinite(got[name]).all():
            return float("inf")
        error = np.abs(got[name] - want).max() / np.abs(want).max()
        worst = max(worst, float(error if want.dtype.kind == "f" else np.mean(got[name] != want)))
    return worst


def trimmed(rows: Arrays) -> Arrays:
    """Sentences without the padding that none of them needs."""
    if "mask" not in rows:
        return rows
    return {name: array[:, : rows["mask"].sum(1).max()].copy() for name, array in rows.items()}


def batches(case: Case, rows: Arrays) -> list[Arrays]:
    size, count = 8 if case.has_open_shapes else case.batch, len(next(iter(rows.values())))
    return [trimmed({name: x[start : start + size] for name, x in rows.items()}) for start in range(0, count, size)]


def answers_to(call: Callable[[Arrays], Arrays], case: Case, rows: Arrays) -> Arrays:
    """An engine may reuse its outputs' memory, so they are copied at once."""
    found = [{name: np.array(y) for name, y in call(batch).items()} for batch in batches(case, rows)]
    return {name: np.concatenate([each[name] for each in found]) for name in found[0]}


def cosines(name: str, got: np.ndarray, expected: np.ndarray) -> dict[str, float]:
    """Between the rows. A row of zeros has 0."""
    sizes = np.linalg.norm(got, axis=1) * np.linalg.norm(expected, axis=1)
    found = (got * expected).sum(1) / np.where(sizes, sizes, 1)
    return {f"least_{name}": float(found.min()), f"mean_{name}": float(found.mean())}


def quality(case: Case, got: Arrays, expected: Arrays) -> dict[str, float]:
    """How near a narrow model's answers on the test rows are to those in float32."""
    if case.group == "generation":  # After one different token, the rest continue another text.
        return {"tokens_until_first_change": float(np.cumprod(got["y"] == expected["y"], 1).sum(1).mean())}
    errors = [np.linalg.norm(got[name] - y) / np.linalg.norm(y - y.mean()) for name, y in expected.items()]
    found = {"error": float(np.nan_to_num(np.max(errors), nan=np.inf))}
    if case.model == "minilm":
        found |= cosines("cosine", got["y"], expected["y"])
    elif case.is_trained:
        found["labels_kept"] = float(np.mean(got["y"].argmax(1) == expected["y"].argmax(1)))
        found |= cosines("cosine", got["y"], expected["y"])
        # What all of a row's logits share changes no label, and flatters the cosine.
        found |= cosines("centred_cosine", *(y - y.mean(1, keepdims=True) for y in (got["y"], expected["y"])))
    return found
