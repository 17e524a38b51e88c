"""A version of a model, loaded and ready for requests."""

from __future__ import annotations

from typing import Any

from tensorlet.base import errors
from tensorlet.formats.tensor_proto import to_array
from tensorlet.serving import protocol
from tensorlet.serving.configs import BatchRules
from tensorlet.serving.engine import DEFAULT_SIGNATURE, OpenedModel, SignatureRunner


class ServedSignature:
    def __init__(self, name: str, definition: Any, runner: SignatureRunner, rules: BatchRules | None) -> None:
        self.name, self.method_name, self.run = name, definition.method_name, runner.run
        self.inputs, self.outputs = runner.inputs, sorted(definition.outputs)
        self.defaults = {key: to_array(tensor) for key, tensor in definition.defaults.items()}
        is_fixed = any(dim.size >= 0 for info in definition.inputs.values() for dim in info.tensor_shape.dim[:1])
        self.rules = None if runner.changes_state or (is_fixed and not (rules and rules.sizes)) else rules
        """None unless requests are batched. A batch that fails is run again in parts, so it must have no effects."""


class Servable:
    """Requests hold it while they run, and nothing refers back to it. So it is freed when the last of them ends."""

    def __init__(self, name: str, version: int, opened: OpenedModel, rules: BatchRules | None) -> None:
        self.name, self.version = name, version
        self.definitions = protocol.SignatureDefMap()
        for key, definition in opened.definitions.items():
            self.definitions.signature_def[key].ParseFromString(definition.SerializeToString())
        self._signatures = {
            key: ServedSignature(key, self.definitions.signature_def[key], runner, rules)
            for key, runner in opened.runners.items()
        }

    def signature(self, name: str, failure: type[Any] = errors.InvalidArgumentError) -> ServedSignature:
        name = name or DEFAULT_SIGNATURE
        if name not in self._signatures:
            offered = ", ".join(sorted(self._signatures))
            raise failure(None, None, f'Serving signature key "{name}" not found. The model has: {offered}.')
        return self._signatures[name]

    def describe(self, spec: Any, signature_name: str = "") -> None:
        """Fills in a response's ModelSpec."""
        spec.name, spec.version.value, spec.signature_name = self.name, self.version, signature_name
