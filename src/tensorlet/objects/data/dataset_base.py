"""What a dataset's methods are written with: its handle, its spec, and the way to add a stage."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape, as_shape
from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.core.type_specs import CompositeTensor, TypeSpec, register
from tensorlet.objects.data.elements import ElementLayout
from tensorlet.objects.data.iterators import HasLayout
from tensorlet.objects.data.options import Options
from tensorlet.objects.data.stage_functions import StageFunction
from tensorlet.objects.graphs.seeds import seed_attrs

if TYPE_CHECKING:
    from tensorlet.objects.data.datasets import DatasetV2

AUTOTUNE = -1
INFINITE_CARDINALITY, UNKNOWN_CARDINALITY = -1, -2
INDEX = TensorSpec([], dtypes.int64)
INDICES = ElementLayout(INDEX)
_KEEP_BATCHES = ("Cache", "Filter", "Map", "ParallelMap", "Prefetch", "Repeat", "Shard", "Shuffle", "Skip", "Take")
"""How the names start of the ops that leave a batch's size as it is."""
Name = str | None


def as_int64(value: Any) -> Tensor:
    if type(value) is int and abs(value) < 2**63:
        return Tensor(np.array(value, np.int64), dtypes.int64)
    return as_tensor(value, dtypes.int64)


def seed_pair(seed: Any) -> list[Tensor]:
    if not isinstance(seed, Tensor):
        return [*map(as_int64, seed_attrs(seed).values())]
    first, second = seed_attrs(1)["seed"], as_int64(seed) % (2**31 - 1)
    return [as_int64(first), second if first else ops.SelectV2(second == 0, as_int64(2**31 - 1), second)]


def only_datasets(values: Sequence[Any], where: str) -> list[DatasetV2]:
    if not values or not all(isinstance(value, DatasetBase) for value in values):
        kinds = [type(value).__name__ for value in values]
        raise (TypeError if values else ValueError)(f"`{where}` takes one or more datasets, but got {kinds}.")
    return list(values)


class DatasetBase(HasLayout, CompositeTensor):
    """A variant tensor, and what is known of the elements."""

    _plain: ClassVar[type[DatasetV2]]
    """The class of the datasets that this one's methods make."""
    _options: Options | None = None
    _batch_size: Tensor | None = None
    """That of the last stage to make batches, unless a later one may have changed them."""

    def __init__(self, variant_tensor: Tensor, layout: ElementLayout) -> None:
        if not layout.types:
            raise ValueError(f"The elements of a dataset must have at least one tensor, but are {layout.spec}.")
        self._variant_tensor, self._layout = variant_tensor, layout

    @classmethod
    def _make(cls, op: str, layout: ElementLayout, *inputs: Any, **attrs: Any) -> DatasetV2:
        """The datasets among the `inputs`, and in lists there, pass their options on."""
        made, sources = cls._plain(None, layout), []  # type: ignore[arg-type]

        def tensor_of(value: Any) -> Any:
            if isinstance(value, DatasetBase):
                sources.append(value)
                return value._variant_tensor
            return [*map(tensor_of, value)] if type(value) is list else value

        named = {"output_shapes": layout.shapes} if op.startswith(("Tensor", "Padded")) else layout.attrs
        made._variant_tensor = getattr(ops, op)(*tensor_of(list(inputs)), **named, **attrs)
        if op.startswith(_KEEP_BATCHES):
            made._batch_size = sources[0]._batch_size
        elif op in ("BatchDatasetV2", "PaddedBatchDatasetV2", "RebatchDatasetV2"):
            made._batch_size = inputs[1]
        if options := [source._options for source in sources if source._options is not None]:
            made._options = reduce(Options.merge, options)
        return made

    def _then(self, op: str, *inputs: Any, **attrs: Any) -> DatasetV2:
        """A stage that leaves the elements' types as they are."""
        return self._make(op, self._layout, self, *inputs, **attrs)

    def _mapped(self, function: Callable[..., Any], **options: Any) -> DatasetV2:
        """A map of one of this class's own functions."""
        f = StageFunction(function, self._layout, "map", convert=False, **options)
        layout = f.result
        if options.get("batched"):  # of which only the flat tensors mean anything
            layout = ElementLayout(tuple(TensorSpec(None, source.dtype) for source in f.form.outputs))
        return self._make("MapDataset", layout, self, f.captured, f=f.form, preserve_cardinality=True)

    def _read_as(self, layout: ElementLayout) -> DatasetV2:
        other = self._plain(self._variant_tensor, layout)
        other._options, other._batch_size = self._options, self._batch_size
        return other

    @property
    def _type_spec(self) -> DatasetSpec:
        return DatasetSpec(self.element_spec)


class _Several(CompositeTensor):
    """A batch of datasets, which is good only for slicing or unbatching."""

    def __init__(self, variant: Tensor, spec: DatasetSpec) -> None:
        self._variant_tensor, self._type_spec = variant, spec


@register("tf.data.DatasetSpec")
class DatasetSpec(TypeSpec):
    value_type = property(lambda self: DatasetBase._plain)

    def __init__(self, element_spec: Any, dataset_shape: Any = ()) -> None:
        self.element_spec, self._dataset_shape = element_spec, as_shape(dataset_shape)

    @staticmethod
    def from_value(value: DatasetV2) -> DatasetSpec:
        return value._type_spec

    def _serialize(self) -> tuple[Any, ...]:
        return self.element_spec, self._dataset_shape

    @property
    def _component_specs(self) -> TensorSpec:
        return TensorSpec(self._dataset_shape, dtypes.variant)

    def _to_components(self, value: DatasetV2) -> Tensor:
        return value._variant_tensor

    def _from_components(self, components: Tensor) -> Any:
        if self._dataset_shape.rank:
            return _Several(components, self)
        return DatasetBase._plain(components, ElementLayout(self.element_spec))

    def _batch(self, batch_size: int | None) -> DatasetSpec:
        return DatasetSpec(self.element_spec, TensorShape([batch_size]) + self._dataset_shape)

    def _unbatch(self) -> DatasetSpec:
        return DatasetSpec(self.element_spec, self._dataset_shape.with_rank_at_least(1)[1:])


def assert_cardinality(expected_cardinality: Any) -> Callable[[DatasetV2], DatasetV2]:
    """For `Dataset.apply`: declares how many elements there are, which a pass then checks."""
    return lambda dataset: dataset._then("AssertCardinalityDataset", as_int64(expected_cardinality))
