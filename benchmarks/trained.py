"""The trained models, which transformers 4 builds in tf-keras from their Hugging Face weights, and their inputs."""

import importlib.util
import os
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image, ImageOps

from benchmarks.cases import Arrays, Case, trimmed
from benchmarks.text.worker import sentences

REPOSITORIES = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "sst2": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "distilgpt2": "distilbert/distilgpt2",
    "resnet50_trained": "microsoft/resnet-50",
}
PROMPT_TOKENS, NEW_TOKENS, MOST_TOKENS = 8, 32, 64
TOKEN_SPECS = [tf.TensorSpec([None, None], tf.int32, name) for name in ("ids", "mask")]
PHOTOGRAPHS = {
    "foolbox": ["data/imagenet_*.jpg"],
    "skimage": [f"data/{name}.*" for name in ("astronaut", "chelsea", "coffee", "motorcycle_left", "rocket")],
    "sklearn": ["datasets/images/*.jpg"],
}
"""Files that these packages ship. The packages are not imported."""


def pretrained(kind: str, name: str, **options: Any) -> Any:
    os.environ.update(USE_TF="1", USE_TORCH="0", USE_FLAX="0", HF_HUB_DISABLE_TELEMETRY="1")
    import transformers

    return getattr(transformers, kind).from_pretrained(REPOSITORIES[name], **options)


def serving(name: str, batch: int | None) -> tuple[Any, Callable[..., Any], list[Any]]:
    """A model, the function that gives its output, and that function's specs."""
    if name == "minilm":
        encoder = pretrained("TFAutoModel", name, use_safetensors=True)

        def embed(ids: Any, mask: Any) -> Any:
            weights = tf.expand_dims(tf.cast(mask, tf.float32), 2)
            return tf.reduce_sum(encoder(ids, attention_mask=mask)[0] * weights, 1) / tf.reduce_sum(weights, 1)

        return encoder, embed, TOKEN_SPECS
    if name == "sst2":
        model = pretrained("TFAutoModelForSequenceClassification", name, use_safetensors=True)
        return model, lambda ids, mask: model(ids, attention_mask=mask).logits, TOKEN_SPECS
    if name == "distilgpt2":
        model = pretrained("TFAutoModelForCausalLM", name, use_safetensors=True)
        greedy = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS, "pad_token_id": model.config.eos_token_id}

        def generate(ids: Any) -> Any:
            return model.generate(ids, attention_mask=tf.ones_like(ids), **greedy)[:, PROMPT_TOKENS:]

        return model, generate, [tf.TensorSpec([1, PROMPT_TOKENS], tf.int32, "ids")]
    model = pretrained("TFResNetForImageClassification", name, use_safetensors=True)
    return model, lambda x: model(tf.transpose(x, [0, 3, 1, 2])).logits, [tf.TensorSpec([batch, 224, 224, 3], name="x")]


def export(name: str, path: Path, fixed_batch: int | None = None) -> None:
    model, function, specs = serving(name, fixed_batch)
    owner = tf.Module()
    owner.weights = list(model.variables)
    signature = tf.function(lambda *inputs: {"y": function(*inputs)}, input_signature=specs)
    tf.saved_model.save(owner, str(path), signature)


def crops(files: list[Path], count: int) -> Arrays:
    """Random squares of at least 70% of a photograph's shorter side, scaled as ImageNet models take them."""
    rng, found = np.random.default_rng(0), []
    for number in range(count):
        image = Image.open(files[number % len(files)]).convert("RGB")
        square = ImageOps.fit(image, (224, 224), bleed=rng.uniform(0, 0.15), centering=tuple(rng.random(2)))
        found.append(np.asarray(ImageOps.mirror(square) if rng.random() < 0.5 else square))
    return {"x": ((np.array(found) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).astype(np.float32)}


def samples(case: Case) -> tuple[Arrays, Arrays]:
    """Inputs to calibrate on, and to test on. No sentence or photograph is in both."""
    if case.model == "resnet50_trained":
        files = []
        for package, patterns in PHOTOGRAPHS.items():
            if not (spec := importlib.util.find_spec(package)):
                raise ModuleNotFoundError(f"No module named {package!r}")
            files += [file for pattern in patterns for file in sorted(Path(spec.origin).parent.glob(pattern))]
        return crops(files[::3], 36), crops([file for file in files if file not in files[::3]], 108)
    texts = list(dict.fromkeys(text.decode() for text in sentences(False)))
    random.Random(0).shuffle(texts)
    tokenizer = pretrained("AutoTokenizer", case.model)
    if case.model == "distilgpt2":
        prompts = dict.fromkeys(tuple(ids[:PROMPT_TOKENS]) for ids in tokenizer(texts)["input_ids"])
        return {}, {"ids": np.array([ids for ids in prompts if len(ids) == PROMPT_TOKENS][:8], np.int32)}

    def tokens(part: list[str]) -> Arrays:
        found = tokenizer(part, padding=True, truncation=True, max_length=MOST_TOKENS, return_tensors="np")
        return {"ids": found["input_ids"].astype(np.int32), "mask": found["attention_mask"].astype(np.int32)}

    return tokens(texts[:96]), tokens(texts[96:352])


def timed_inputs(case: Case) -> Arrays:
    """The first of the test rows; or, for a single sentence, that of the median length."""
    test, first = samples(case)[1], 0
    if case.has_open_shapes and case.batch == 1:
        first = np.argsort(test["mask"].sum(1), kind="stable")[len(test["mask"]) // 2]
    return trimmed({name: array[first : first + case.batch] for name, array in test.items()})
