"""What Python users hold."""

from importlib import import_module

from tensorlet.core import registry


def _load(name: str | None) -> None:
    if name in (None, "SymbolicGradient"):
        import_module("tensorlet.objects.gradients.symbolic_gradient")


registry.add_loader(_load)
