"""The filesystems behind other schemes than `file` and `ram`, on fsspec."""
