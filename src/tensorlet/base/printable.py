"""Showing text that came from a model or a file."""


def printable(text: str) -> str:
    """`text` with control characters, such as the one that starts a terminal escape, spelled out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
