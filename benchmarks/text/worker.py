"""One engine's process. For each case in turn it sends its answers, and then times turns."""

import random
import re
from importlib import import_module
from pydoc_data.topics import topics
from typing import Any

from benchmarks.training.turns import take_turns

ENGINES = {"Tensorlet": "tensorlet", "TensorFlow": "tensorflow"}
CASES = {
    **{
        f"{tokenizer}, {count}{', accented' * is_accented}": (signature, count, is_accented)
        for tokenizer, signature in {"`BertTokenizer`": "tokenize", "`FastBertTokenizer`": "tokenize_fast"}.items()
        for count, is_accented in [(1, False), (32, False), (512, False), (512, True)]
    },
    **{f"Strings to embeddings, {count}": ("embed", count, False) for count in (1, 32)},
}
BATCHES = 4
"""Each piece of work is so many calls, on different sentences."""
_ACCENTED = str.maketrans("ETjwyz", "ÉТ語ωýß")


def sentences(is_accented: bool) -> list[bytes]:
    """From Python's own manual."""
    found = [line.split() for line in re.findall(r"[A-Z][^.]+\.(?=\s)", " ".join(topics.values()))]
    texts = [" ".join(words) for words in found if 4 <= len(words) <= 40 and "**" not in "".join(words)]
    return [(text.translate(_ACCENTED) if is_accented else text).encode() for text in texts]


def serve(connection: Any, engine: str, path: str) -> None:
    tf = import_module(ENGINES[engine])
    if engine == "TensorFlow":
        import_module("tensorflow_text")
    model = tf.saved_model.load(path)
    connection.send(None)
    for name, count, is_accented in iter(connection.recv, None):
        rng, texts = random.Random(count), sentences(is_accented)
        batches = [rng.choices(texts, k=count) for _ in range(BATCHES)]

        def work(signature: Any = model.signatures[name], batches: list = batches) -> list[dict]:
            return [{key: y.numpy() for key, y in signature(tf.constant(batch)).items()} for batch in batches]

        work()
        connection.send(work())
        take_turns(connection, work)
