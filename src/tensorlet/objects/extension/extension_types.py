"""Extension types, their specs, and what stands for a saved one whose class is not defined."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce, wraps
from typing import TYPE_CHECKING, Any

from tensorlet.base import errors
from tensorlet.core import type_specs
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.core.type_specs import CompositeTensor, TypeSpec
from tensorlet.objects import nest
from tensorlet.objects.extension.fields import ImmutableDict, check_annotation, converted, mapped, tensors_in
from tensorlet.objects.values import convert_to_tensor

_RESERVED = ("self", "_to_components", "_from_components", "_component_specs", "_type_spec")
_INHERITED = ("_type_spec", "Spec")
_constructing: set[int] = set()
"""The identities of the objects whose constructors are running, and which may be changed."""


def _annotations(cls: type) -> dict[str, Any]:
    """Those of its fields, the bases' first. They are text where a name is not defined yet."""
    try:
        found = typing.get_type_hints(cls, localns={cls.__name__: cls})
    except (NameError, AttributeError):
        found = {key: value for base in cls.__mro__[::-1] for key, value in inspect.get_annotations(base).items()}
    return {key: value for key, value in found.items() if key not in _INHERITED or key in inspect.get_annotations(cls)}


_fields = cache(_annotations)


class _Immutable:
    """Its `vars` are its fields, which only its constructor may set."""

    def __setattr__(self, name: str, value: Any) -> None:
        if id(self) not in _constructing or name not in self._declared():
            raise AttributeError(f"Only an extension type's constructor may change its fields, such as {name!r}.")
        vars(self)[name] = value

    def __delattr__(self, name: str) -> None:
        if id(self) not in _constructing:
            raise AttributeError(f"Only an extension type's constructor may change its fields, such as {name!r}.")
        del vars(self)[name]

    @classmethod
    def _declared(cls: Any) -> dict[str, Any]:
        return _fields(cls.value_type if TypeSpec in cls.__mro__ else cls)

    def __validate__(self) -> None:
        """A subclass may check its fields, once they have been converted."""

    def __repr__(self) -> str:
        return f"{type(self).__qualname__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


def _with_fields(cls: Any, fields: Mapping[str, Any]) -> Any:
    vars(made := object.__new__(cls)).update(fields)
    return made


def _default_constructor(cls: Any, defaults: bool) -> Callable[..., None]:
    parameters, kind = [inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)], 1
    for name, annotation in _annotations(cls).items():
        default = getattr(cls, name, inspect.Parameter.empty) if defaults else inspect.Parameter.empty
        if default is inspect.Parameter.empty and parameters[-1].default is not default:
            kind = inspect.Parameter.KEYWORD_ONLY
        parameters.append(inspect.Parameter(name, kind, default=default, annotation=annotation))  # type: ignore[arg-type]
    signature = inspect.Signature(parameters, return_annotation=cls)

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        bound = signature.bind(self, *args, **kwargs)
        bound.apply_defaults()
        vars(self).update(list(bound.arguments.items())[1:])

    __init__.__signature__ = signature  # type: ignore[attr-defined]
    return __init__


def _converting(constructor: Callable[..., None]) -> Callable[..., None]:
    """The outermost constructor converts and checks the fields when it ends."""

    @wraps(constructor)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        if id(self) in _constructing:
            return constructor(self, *args, **kwargs)
        _constructing.add(id(self))
        try:
            constructor(self, *args, **kwargs)
        finally:
            _constructing.discard(id(self))
        given, declared = vars(self), self._declared()
        if missing := [name for name in declared if name not in given]:
            raise ValueError(f"The constructor of {type(self).__name__} left these fields unset: {missing}")
        fields = {
            name: converted(given[name], kind, name, isinstance(self, TypeSpec)) for name, kind in declared.items()
        }
        given.clear()
        given.update(fields)
        return self.__validate__()

    return __init__


class ExtensionTypeSpec(_Immutable, TypeSpec):
    """It has its type's fields, with specs in the place of tensors."""

    @classmethod
    def from_value(cls, value: ExtensionType) -> Any:
        return _with_fields(cls, {name: mapped(nest.spec_of, field) for name, field in vars(value).items()})

    def _serialize(self) -> tuple[Any, ...]:
        return tuple((name, _with_mappings(dict, field)) for name, field in vars(self).items())

    @classmethod
    def _deserialize(cls, serialization: Sequence[Any]) -> Any:
        return _with_fields(cls, {name: _with_mappings(ImmutableDict, field) for name, field in serialization})

    @property
    def _component_specs(self) -> tuple[Any, ...]:
        return tensors_in(vars(self))

    def _to_components(self, value: Any) -> tuple[Any, ...]:
        return tensors_in(vars(value))

    def _from_components(self, components: Any) -> Any:
        rest = iter(components)
        return _with_fields(self.value_type, {name: mapped(lambda _: next(rest), x) for name, x in vars(self).items()})


def _with_mappings(kind: type, value: Any) -> Any:
    if isinstance(value, Mapping):
        return kind({key: _with_mappings(kind, item) for key, item in value.items()})
    return tuple(_with_mappings(kind, item) for item in value) if isinstance(value, tuple) else value


class ExtensionType(_Immutable, CompositeTensor):
    """An immutable value whose fields are declared by annotations. Its class's `Spec` describes it.

    A class that sets `__name__` can be found again from a SavedModel.
    """

    _spec_base = ExtensionTypeSpec
    if TYPE_CHECKING:
        Spec: Any

    def __init_subclass__(cls, is_base: bool = False) -> None:
        if is_base:
            return
        for name, annotation in _annotations(cls).items():
            if name in _RESERVED or name.lower().startswith("_tf_extension_type"):
                raise ValueError(f"{cls.__name__} cannot have a field of the reserved name {name!r}.")
            check_annotation(annotation)
            if name in vars(cls) and not isinstance(annotation, str):
                converted(vars(cls)[name], annotation, f"default value for {name}", for_spec=False)
        plain = (Callable, property, classmethod, staticmethod)
        for name, value in vars(cls).items():
            if not (name.startswith("_") or isinstance(value, plain) or name in _annotations(cls)):  # type: ignore[arg-type]
                raise ValueError(f"{cls.__name__}.{name} needs an annotation, to be a field.")
        cls.__init__ = _converting(vars(cls).get("__init__") or _default_constructor(cls, True))  # type: ignore[method-assign]
        own = {key: x for key, x in vars(vars(cls).get("Spec", object)).items() if "Spec" in vars(cls)}
        own = {key: x for key, x in own.items() if key not in ("__dict__", "__weakref__")}
        own["__init__"] = _converting(own.get("__init__") or _default_constructor(cls, False))
        own |= {"value_type": cls, "__module__": cls.__module__, "__qualname__": f"{cls.__qualname__}.Spec"}
        cls.Spec = type(f"{cls.__name__}.Spec", (cls._spec_base,), own)
        if "__name__" in vars(cls):
            type_specs.register(f"{vars(cls)['__name__']}.Spec")(cls.Spec)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if type(self) in (ExtensionType, BatchableExtensionType):
            raise AssertionError("An extension type is a subclass with annotated fields. The base has no values.")

    @property
    def _type_spec(self) -> Any:
        return self.Spec.from_value(self)

    def __eq__(self, other: object) -> Any:
        """False if the specs differ, and else a scalar tensor."""
        if type(other) is not type(self) or self._type_spec != other._type_spec:
            return False
        pairs = zip(nest.flatten(self, True), nest.flatten(other, True))
        return reduce(ops.LogicalAnd, (_same(*pair) for pair in pairs), convert_to_tensor(True))

    def __ne__(self, other: object) -> Any:
        return ops.LogicalNot(equal) if isinstance(equal := self == other, Tensor) else not equal


def _same(a: Tensor, b: Tensor) -> Tensor:
    def everywhere(x: Tensor, y: Tensor) -> Tensor:
        return ops.All(ops.Reshape(ops.Equal(x, y, incompatible_shape_error=False), [-1]), 0)

    return everywhere(ops.Shape(a), ops.Shape(b)) & everywhere(a, b) & ops.Equal(ops.Rank(a), ops.Rank(b))


class BatchableExtensionTypeSpec(ExtensionTypeSpec):
    def _batch(self, batch_size: int | None) -> Any:
        return self._changed(lambda spec: spec._batch(batch_size), lambda shape: [batch_size] + shape)  # noqa: RUF005

    def _unbatch(self) -> Any:
        return self._changed(lambda spec: spec._unbatch(), lambda shape: shape[1:])

    def _changed(self, of_spec: Callable[[Any], Any], of_shape: Callable[[Any], Any]) -> Any:
        """A field of the type `TensorShape` is taken to be a shape that has the batch's axis too."""
        return _with_fields(
            type(self),
            {name: of_shape(x) if isinstance(x, TensorShape) else mapped(of_spec, x) for name, x in vars(self).items()},
        )


class BatchableExtensionType(ExtensionType, is_base=True):
    """One that `tf.data` batches and unbatches, by doing so to each of its tensors."""

    _spec_base = BatchableExtensionTypeSpec

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "__batch_encoder__"):
            raise errors.UnimplementedError(None, None, "Tensorlet does not implement `__batch_encoder__`")
        super().__init_subclass__()


class AnonymousExtensionType(ExtensionType, is_base=True):
    """What a loaded function gives, and takes, for a type whose class the program has not defined."""

    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)


@type_specs.register("tf.AnonymousExtensionType.Spec")
class AnonymousExtensionTypeSpec(ExtensionTypeSpec):
    value_type = AnonymousExtensionType


AnonymousExtensionType.Spec = AnonymousExtensionTypeSpec


def as_dict(value: ExtensionType) -> dict[str, Any]:
    """Its fields by name."""
    return dict(vars(value))
