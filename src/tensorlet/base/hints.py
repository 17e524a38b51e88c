"""Offering the names that a mistyped one may have meant."""

from collections.abc import Iterable


def suggestion(name: str, names: Iterable[str], likeness: float = 0.6) -> str:
    """A sentence, with a space before it, that offers the nearest names; or nothing."""
    from difflib import get_close_matches

    close = get_close_matches(name, list(names), n=3, cutoff=likeness)
    return f" Did you mean {' or '.join(map(repr, close))}?" if close else ""
