"""Libraries that do not want to import TensorFlow, as Keras does not, know its classes by their modules' names."""

from __future__ import annotations

import sys

HOMES = {
    "tensorlet.core.values:Tensor": "python.framework.tensor",
    "tensorlet.objects.sparse:SparseTensor": "python.framework.sparse_tensor",
    "tensorlet.objects.ragged:RaggedTensor": "python.ops.ragged.ragged_tensor",
    "tensorlet.objects.data.datasets:DatasetV2": "python.data.ops.dataset_ops",
}
"""Where TensorFlow has each class. The stand-in has it there too, so that the class can be pickled."""

_waiting = dict(HOMES)


def name_classes() -> None:
    """Gives the classes that have been imported so far the names that they have in TensorFlow."""
    for reference, home in list(_waiting.items()):
        module, _, name = reference.partition(":")
        if (found := getattr(sys.modules.get(module), name, None)) is not None:
            found.__module__ = f"tensorflow.{home}"
            _waiting.pop(reference, None)
