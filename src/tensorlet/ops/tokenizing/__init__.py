"""The ops of TensorFlow Text: normalizers, splitters, tokenizers and trimmers."""
