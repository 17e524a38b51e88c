"""The ops of TensorFlow Decision Forests and of YDF's exports, which the `ydf` library runs."""
