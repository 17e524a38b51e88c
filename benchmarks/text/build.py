"""Has TensorFlow save all-MiniLM-L6-v2 with its tokenizer: `python -m benchmarks.text.build CHECKPOINT TARGET`."""

import json
import sys
from functools import partial
from pathlib import Path

import tensorflow as tf
import tensorflow_text as text
from safetensors.numpy import load_file

MOST_TOKENS = 256


class SentenceEncoder(tf.Module):
    def __init__(self, checkpoint: Path) -> None:
        self.config = json.loads((checkpoint / "config.json").read_text())
        self.weights = {
            name: tf.Variable(x.T if x.ndim == 2 and name.startswith("encoder.") else x)
            for name, x in load_file(checkpoint / "model.safetensors").items()
            if name.endswith(("weight", "bias")) and not name.startswith("pooler.")
        }
        pieces = (checkpoint / "vocab.txt").read_text("utf-8").removesuffix("\n").split("\n")
        self.marks = pieces.index("[CLS]"), pieces.index("[SEP]")
        self.tokenizer = text.BertTokenizer(str(checkpoint / "vocab.txt"), lower_case=True)
        self.fast_tokenizer = text.FastBertTokenizer(pieces, lower_case_nfd_strip_accents=True)

    def packed(self, ids: tf.RaggedTensor) -> dict[str, tf.Tensor]:
        """Trimmed, between the two marks, and padded to the longest."""
        ids, _ = text.combine_segments(text.RoundRobinTrimmer(MOST_TOKENS - 2).trim([ids]), *self.marks)
        return {"ids": ids.to_tensor(), "mask": tf.ones_like(ids).to_tensor()}

    def tokenize(self, sentences: tf.Tensor) -> dict[str, tf.Tensor]:
        return self.packed(self.tokenizer.tokenize(sentences).merge_dims(1, 2))

    def tokenize_fast(self, sentences: tf.Tensor) -> dict[str, tf.Tensor]:
        return self.packed(self.fast_tokenizer.tokenize(sentences))

    def dense(self, name: str, x: tf.Tensor) -> tf.Tensor:
        return x @ self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def normalized(self, name: str, x: tf.Tensor) -> tf.Tensor:
        scale, offset = (self.weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return tf.nn.batch_normalization(x, mean, variance, offset, scale, self.config["layer_norm_eps"])

    def layer(self, name: str, x: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        def output(part: str, y: tf.Tensor, residual: tf.Tensor) -> tf.Tensor:
            return self.normalized(f"{name}.{part}", self.dense(f"{name}.{part}.dense", y) + residual)

        heads, (count, length) = self.config["num_attention_heads"], tf.unstack(tf.shape(mask))
        width, swap = x.shape[-1] // heads, partial(tf.transpose, perm=[0, 2, 1, 3])
        query, key, value = (
            swap(tf.reshape(self.dense(f"{name}.attention.self.{part}", x), [count, length, heads, width]))
            for part in ("query", "key", "value")
        )
        scores = tf.matmul(query, key, transpose_b=True) * width**-0.5 + (mask[:, None, None] - 1) * 1e9
        mixed = tf.reshape(swap(tf.nn.softmax(scores) @ value), [count, length, heads * width])
        x = output("attention.output", mixed, x)
        return output("output", tf.nn.gelu(self.dense(f"{name}.intermediate.dense", x)), x)

    def embed(self, sentences: tf.Tensor) -> dict[str, tf.Tensor]:
        ids, mask = self.tokenize(sentences).values()
        words, places, kinds = (
            self.weights[f"embeddings.{part}_embeddings.weight"] for part in ("word", "position", "token_type")
        )
        x = self.normalized("embeddings", tf.gather(words, ids) + places[: tf.shape(ids)[1]] + kinds[0])
        mask = tf.cast(mask, tf.float32)
        for number in range(self.config["num_hidden_layers"]):
            x = self.layer(f"encoder.layer.{number}", x, mask)
        return {"embeddings": tf.math.l2_normalize(tf.reduce_sum(x * mask[..., None], 1), 1)}


if __name__ == "__main__":
    model, given = SentenceEncoder(Path(sys.argv[1])), [tf.TensorSpec([None], tf.string)]
    names = "tokenize", "tokenize_fast", "embed"
    tf.saved_model.save(model, sys.argv[2], {name: tf.function(getattr(model, name), given) for name in names})
