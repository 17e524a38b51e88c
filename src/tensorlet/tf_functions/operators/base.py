"""`LinearOperator`, and the operators that its own methods make."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce, wraps
from inspect import signature
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.operators import AnyTensor
from tensorlet.core.raw import ops
from tensorlet.core.shapes import Dimension, TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.objects.module import Module
from tensorlet.objects.values import constant, convert_to_tensor
from tensorlet.tf_functions import debugging
from tensorlet.tf_functions.array import creation
from tensorlet.tf_functions.math import matrices
from tensorlet.tf_functions.math.numbers import cast, conj, real
from tensorlet.tf_functions.math.products import adjoint as adjoint_of
from tensorlet.tf_functions.math.products import matmul
from tensorlet.tf_functions.operands import MatrixLike, TensorLike

Hint = bool | None
"""What the caller promises about a matrix, or None for nothing. It is not checked."""
HINTS = ("is_non_singular", "is_self_adjoint", "is_positive_definite", "is_square")


class LinearOperator(Module, MatrixLike):
    """A matrix, or a batch of them. A subclass gives `_shape` and `_matmul`, and whatever else it can do quickly.

    The other methods work on the dense matrix.
    """

    def __init__(
        self,
        dtype: Any,
        graph_parents: Any = None,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str | None = None,
        parameters: Any = None,
    ) -> None:
        if is_positive_definite and is_non_singular is False:
            raise ValueError("A positive definite matrix is always non-singular.")
        is_non_singular = True if is_positive_definite else is_non_singular
        if (is_non_singular or is_self_adjoint) and is_square is False:
            raise ValueError("A non-singular or self-adjoint matrix is always square.")
        super().__init__("LinearOperator")
        self._name, self._dtype = name or type(self).__name__, dtype and dtypes.as_dtype(dtype)
        self._is_non_singular, self._is_self_adjoint = is_non_singular, is_self_adjoint
        self._is_positive_definite = is_positive_definite
        self._is_square = True if is_non_singular or is_self_adjoint else is_square
        vars(self).setdefault("_parameters", parameters)

    _parameters: Any
    _TF_MODULE_IGNORED_PROPERTIES = Module._TF_MODULE_IGNORED_PROPERTIES | {"_parameters"}
    dtype = property(lambda self: self._dtype)
    parameters = property(lambda self: dict(self._parameters), doc="The arguments that made this operator.")
    is_non_singular = property(lambda self: self._is_non_singular)
    is_self_adjoint = property(lambda self: self._is_self_adjoint)
    is_positive_definite = property(lambda self: self._is_positive_definite)
    shape = property(lambda self: self._shape())
    batch_shape = property(lambda self: self.shape[:-2])
    tensor_rank = property(lambda self: self.shape.rank)
    range_dimension = property(lambda self: Dimension(self.shape[-2]))
    domain_dimension = property(lambda self: Dimension(self.shape[-1]))
    H = property(lambda self: self.adjoint())

    @property
    def is_square(self) -> Hint:
        rows, columns = self.shape[-2], self.shape[-1]
        if rows is None or columns is None:
            return self._is_square
        if self._is_square is False and rows == columns:
            raise ValueError(f"`is_square` is False, but the shape is {self.shape}.")
        return rows == columns if self._is_square is None else self._is_square

    def _shape(self) -> TensorShape:
        raise NotImplementedError(f"{type(self).__name__} has no _shape.")

    def _shape_tensor(self) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no _shape_tensor.")

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no _matmul.")

    def shape_tensor(self, name: str | None = None) -> Tensor:
        return constant(self.shape.as_list()) if self.shape.is_fully_defined() else self._shape_tensor()

    def batch_shape_tensor(self, name: str | None = None) -> Tensor:
        return self.shape_tensor()[:-2]

    def tensor_rank_tensor(self, name: str | None = None) -> Tensor:
        return ops.Size(self.shape_tensor())

    def range_dimension_tensor(self, name: str | None = None) -> Tensor:
        return self.shape_tensor()[-2]

    def domain_dimension_tensor(self, name: str | None = None) -> Tensor:
        return self.shape_tensor()[-1]

    def _operand(self, x: TensorLike, axis: int, adjoint_arg: bool) -> Any:
        """Converts what is multiplied or solved for. Its rows must be as many as this operator has along `axis`."""
        if isinstance(x, LinearOperator):
            x, adjoint_arg = x.adjoint() if adjoint_arg else x, False
        elif (x := as_tensor(x, dtype_hint=None if hasattr(x, "dtype") else self.dtype)).dtype != self.dtype:
            raise TypeError(f"Expected an argument of dtype {self.dtype.name}, not {x.dtype.name}.")
        if not TensorShape([self.shape[axis]]).is_compatible_with([x.shape[-1 if adjoint_arg else -2]]):
            raise ValueError(f"An operator of shape {self.shape} and an argument of {x.shape} are incompatible.")
        return x

    def _require_square(self, what: str) -> None:
        if self.is_square is False:
            raise NotImplementedError(f"An operator that is not square has no {what}.")

    def matmul(self, x: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str | None = None) -> Any:
        """The product with matrices, or with another operator, which gives an operator."""
        x = self._operand(x, -2 if adjoint else -1, adjoint_arg)
        if isinstance(x, LinearOperator):
            return (self.adjoint() if adjoint else self)._times(x)
        return self._matmul(x, adjoint=adjoint, adjoint_arg=adjoint_arg)

    def __matmul__(self, other: Any) -> Any:
        return self.matmul(other)

    def _times(self, other: LinearOperator) -> LinearOperator:
        return other._after(self)

    def _after(self, other: LinearOperator) -> LinearOperator:
        """Hints carry over as far as they are certain to, as for an operator times its own adjoint."""
        square = True if other.is_square and self.is_square else None
        singular = square and False in (other.is_non_singular, self.is_non_singular)
        gram = True if other is self and self.is_self_adjoint else None
        definite = True if gram and self.is_non_singular else None
        return LinearOperatorComposition([other, self], False if singular else None, gram, definite, square)

    def matvec(self, x: TensorLike, adjoint: bool = False, name: str | None = None) -> Tensor:
        """The product with vectors."""
        return self.matmul(self._column(x), adjoint)[..., 0]

    def _column(self, x: TensorLike) -> Tensor:
        return as_tensor(x, dtype_hint=None if hasattr(x, "dtype") else self.dtype)[..., None]

    def solve(self, rhs: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str | None = None) -> Any:
        """The matrices, or the operator, whose product with this is `rhs`."""
        if self.is_non_singular is False:
            raise NotImplementedError("An operator that is singular has no exact solutions.")
        self._require_square("exact solutions")
        rhs = self._operand(rhs, -1 if adjoint else -2, adjoint_arg)
        if isinstance(rhs, LinearOperator):
            return (self.adjoint() if adjoint else self).inverse().matmul(rhs)
        return self._solve(rhs, adjoint=adjoint, adjoint_arg=adjoint_arg)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        matrix, rhs = same_batch([self.to_dense(), adjoint_of(rhs) if adjoint_arg else rhs])
        return matrices.solve(matrix, rhs, adjoint)

    def solvevec(self, rhs: TensorLike, adjoint: bool = False, name: str | None = None) -> Tensor:
        """`solve` for vectors."""
        return self.solve(self._column(rhs), adjoint)[..., 0]

    def to_dense(self, name: str | None = None) -> Tensor:
        return self._to_dense()

    def _to_dense(self) -> Tensor:
        batch = self.batch_shape_tensor()
        return self.matmul(creation.eye(self.domain_dimension_tensor(), batch_shape=batch, dtype=self.dtype))

    def add_to_tensor(self, x: TensorLike, name: str | None = None) -> Tensor:
        return self.to_dense() + as_tensor(x, self.dtype)

    def diag_part(self, name: str | None = None) -> Tensor:
        return self._diag_part()

    def _diag_part(self) -> Tensor:
        return matrices.diag_part(self.to_dense())

    def trace(self, name: str | None = None) -> Tensor:
        return self._trace()

    def _trace(self) -> Tensor:
        return ops.Sum(self.diag_part(), -1)

    def determinant(self, name: str | None = None) -> Tensor:
        self._require_square("determinant")
        return self._determinant()

    def _determinant(self) -> Tensor:
        return matrices.det(self.to_dense())

    def log_abs_determinant(self, name: str | None = None) -> Tensor:
        self._require_square("determinant")
        return self._log_abs_determinant()

    def _log_abs_determinant(self) -> Tensor:
        return matrices.logdet(self.to_dense())

    def eigvals(self, name: str | None = None) -> Tensor:
        if not self.is_self_adjoint:
            raise NotImplementedError("Only an operator that is self-adjoint gives its eigenvalues.")
        return self._eigvals()

    def _eigvals(self) -> Tensor:
        return matrices.eigvalsh(self.to_dense())

    def cond(self, name: str | None = None) -> Tensor:
        """The greatest singular value over the least."""
        return self._cond()

    def _cond(self) -> Tensor:
        sizes = abs(self._eigvals()) if self.is_self_adjoint else matrices.svd(self.to_dense(), compute_uv=False)
        return ops.Max(sizes, -1) / ops.Min(sizes, -1)

    def adjoint(self, name: str | None = None) -> LinearOperator:
        return self if self.is_self_adjoint else self._linop_adjoint()

    def _linop_adjoint(self) -> LinearOperator:
        return LinearOperatorAdjoint(self)

    def inverse(self, name: str | None = None) -> LinearOperator:
        if self.is_square is False or self.is_non_singular is False:
            raise ValueError("An operator that is singular or not square has no inverse.")
        return self._linop_inverse()

    def _linop_inverse(self) -> LinearOperator:
        return LinearOperatorInversion(self)

    def cholesky(self, name: str | None = None) -> LinearOperator:
        if not (self.is_self_adjoint and self.is_positive_definite):
            raise ValueError("Only an operator that is self-adjoint and positive definite has a Cholesky factor.")
        return self._linop_cholesky()

    def _linop_cholesky(self) -> LinearOperator:
        return LinearOperatorLowerTriangular(matrices.cholesky(self.to_dense()), True, False)

    def assert_non_singular(self, name: str | None = None) -> Any:
        return self._assert_non_singular()

    def _assert_non_singular(self) -> Any:
        sizes = matrices.svd(self.to_dense(), compute_uv=False)
        noise = max(100, self.shape[-1] or 0, self.shape[-2] or 0) * float(dtypes.finfo(sizes.dtype.storage).eps)
        return debugging.assert_less(
            ops.Max(sizes, -1) * noise, ops.Min(sizes, -1), "Singular matrix, up to precision."
        )

    def assert_self_adjoint(self, name: str | None = None) -> Any:
        return self._assert_self_adjoint()

    def _assert_self_adjoint(self) -> Any:
        dense = self.to_dense()
        return debugging.assert_equal(dense, adjoint_of(dense), "The matrix is not equal to its adjoint.")

    def assert_positive_definite(self, name: str | None = None) -> Any:
        return self._assert_positive_definite()

    def _assert_positive_definite(self) -> Any:
        dense = self.to_dense()
        values = real(matrices.eigvalsh(dense + adjoint_of(dense)))
        return debugging.assert_positive(values, "The matrix is not positive definite.")

    def __repr__(self) -> str:
        return f"<tf.linalg.{type(self).__name__} shape={self.shape} dtype={self.dtype.name}>"


def same_batch(parts: Sequence[Tensor], inner: int = 2) -> list[Tensor]:
    """Broadcasts all but the last `inner` axes."""
    shapes = [ops.Shape(x) for x in parts]
    batch = reduce(ops.BroadcastArgs, [shape[:-inner] for shape in shapes])
    return [ops.BroadcastTo(x, ops.ConcatV2([batch, shape[-inner:]], 0)) for x, shape in zip(parts, shapes)]


def held(value: TensorLike, rank: int, what: str) -> Any:
    """A tensor of at least `rank` axes. A variable stays one, so that it is read at each use."""
    value = value if isinstance(value, AnyTensor) else convert_to_tensor(value)
    if value.shape.rank is not None and value.shape.rank < rank:
        raise ValueError(f"`{what}` must have at least {rank} dimensions, but has the shape {value.shape}.")
    return value


def size_of(operator: LinearOperator, axis: int) -> Any:
    return operator.shape_tensor()[axis] if operator.shape[axis] is None else operator.shape[axis]


class Built(LinearOperator):
    """The base of the operators here. The hints come from their arguments, and the shape from their parts.

    `_apply` and `_undo` are `_matmul` and `_solve` for an argument that needs no adjoint.
    """

    def __init_subclass__(cls) -> None:
        if (init := vars(cls).get("__init__")) is None:
            return

        @wraps(init)
        def remembering(self: Built, *args: Any, **kwargs: Any) -> None:
            given = signature(init).bind(self, *args, **kwargs)
            given.apply_defaults()
            vars(self).setdefault("_parameters", dict([*given.arguments.items()][1:]))
            init(self, *args, **kwargs)

        cls.__init__ = remembering  # type: ignore[method-assign,assignment]

    def _start(self, dtype: Any, **facts: Hint) -> None:
        """`facts` are the hints that follow from the kind of operator. The caller's may not contradict them."""
        hints = {key: self._parameters.get(key) for key in HINTS}
        for key, fact in facts.items():
            if fact is not None and hints[key] not in (None, fact):
                raise ValueError(f"`{key}` is always {fact} for this {type(self).__name__}.")
            hints[key] = hints[key] if fact is None else fact
        LinearOperator.__init__(self, dtype, name=self._parameters.get("name"), **hints)

    def _hints(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in HINTS}

    def _parts(self) -> list[tuple[Any, int]]:
        """Each tensor or operator that has batch axes, with how many other axes it has."""
        raise NotImplementedError

    def _sizes(self, size: Callable[[Any, int], Any]) -> tuple[Any, Any]:
        """The numbers of rows and of columns, given a function that measures a part along an axis."""
        return (size(self._parts()[0][0], -1),) * 2

    def _shape(self) -> TensorShape:
        batches = [x.shape[: -inner or None] for x, inner in self._parts()]
        return reduce(creation.broadcast_static_shape, batches) + self._sizes(lambda x, axis: x.shape[axis])

    def _shape_tensor(self) -> Tensor:
        def measured(x: Any) -> Tensor:
            return x.shape_tensor() if isinstance(x, LinearOperator) else ops.Shape(x)

        batch = reduce(ops.BroadcastArgs, [measured(x)[: -inner or None] for x, inner in self._parts()])
        return ops.ConcatV2([batch, self._sizes(lambda x, axis: measured(x)[axis])], 0)

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self._apply(adjoint_of(x) if adjoint_arg else x, adjoint)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self._undo(adjoint_of(rhs) if adjoint_arg else rhs, adjoint)

    def _apply(self, x: Tensor, adjoint: bool) -> Tensor:
        return matmul(self.to_dense(), x, adjoint_a=adjoint)

    def _undo(self, x: Tensor, adjoint: bool) -> Tensor:
        return LinearOperator._solve(self, x, adjoint)


class Triangular(Built):
    """An operator whose eigenvalues are on its diagonal."""

    def _eigvals(self) -> Tensor:
        return self.diag_part()

    def _determinant(self) -> Tensor:
        return ops.Prod(self._eigvals(), -1)

    def _log_abs_determinant(self) -> Tensor:
        return cast(ops.Sum(ops.Log(abs(self._eigvals())), -1), self.dtype)

    def _assert_non_singular(self) -> Any:
        return debugging.assert_positive(abs(self._eigvals()), "Singular operator: an eigenvalue is zero.")


class LinearOperatorLowerTriangular(Triangular):
    """The lower triangle of `tril`."""

    def __init__(
        self,
        tril: TensorLike,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorLowerTriangular",
    ) -> None:
        self.tril = held(tril, 2, "tril")
        self._start(self.tril.dtype, is_square=True)

    def _parts(self) -> list[tuple[Any, int]]:
        return [(self.tril, 2)]

    def _to_dense(self) -> Tensor:
        return matrices.band_part(self.tril, -1, 0)

    def _undo(self, x: Tensor, adjoint: bool) -> Tensor:
        return matrices.triangular_solve(self.to_dense(), x, adjoint=adjoint)


class _WithOperator(Built):
    """Made from another operator, whose hints hold for it too."""

    def __init__(
        self,
        operator: LinearOperator,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str | None = None,
    ) -> None:
        self.operator = operator
        self._start(operator.dtype, **{key: getattr(operator, key) for key in HINTS})
        self._name = name or operator.name + self._suffix

    _suffix: str

    def _parts(self) -> list[tuple[Any, int]]:
        return [(self.operator, 2)]

    def _sizes(self, size: Callable[[Any, int], Any]) -> tuple[Any, Any]:
        return size(self.operator, -1), size(self.operator, -2)

    def _cond(self) -> Tensor:
        return self.operator.cond()

    def _assert_non_singular(self) -> Any:
        return self.operator.assert_non_singular()

    def _assert_self_adjoint(self) -> Any:
        return self.operator.assert_self_adjoint()

    def _assert_positive_definite(self) -> Any:
        return self.operator.assert_positive_definite()


class LinearOperatorAdjoint(_WithOperator):
    """The conjugate transpose of an operator."""

    _suffix = "_adjoint"

    def _apply(self, x: Tensor, adjoint: bool) -> Tensor:
        return self.operator.matmul(x, not adjoint)

    def _undo(self, x: Tensor, adjoint: bool) -> Tensor:
        return self.operator.solve(x, not adjoint)

    def _determinant(self) -> Tensor:
        return conj(self.operator.determinant())

    def _log_abs_determinant(self) -> Tensor:
        return self.operator.log_abs_determinant()

    def _linop_adjoint(self) -> LinearOperator:
        return self.operator


class LinearOperatorInversion(_WithOperator):
    """The inverse of an operator."""

    _suffix = "_inv"

    def _start(self, dtype: Any, **facts: Hint) -> None:
        if False in (facts["is_non_singular"], facts["is_square"]):
            raise ValueError("An operator that is singular or not square has no inverse.")
        super()._start(dtype, **facts | {"is_non_singular": True})

    def _apply(self, x: Tensor, adjoint: bool) -> Tensor:
        return self.operator.solve(x, adjoint)

    def _undo(self, x: Tensor, adjoint: bool) -> Tensor:
        return self.operator.matmul(x, adjoint)

    def _determinant(self) -> Tensor:
        return 1 / self.operator.determinant()

    def _log_abs_determinant(self) -> Tensor:
        return -self.operator.log_abs_determinant()

    def _linop_inverse(self) -> LinearOperator:
        return self.operator


class OfSeveral(Built):
    """Made from a list of operators of one dtype."""

    def _start_with(self, operators: Sequence[LinearOperator], joint: str, *shared: str, **facts: Hint) -> None:
        """Each of the `shared` hints holds if it does for all the operators."""
        debugging.assert_proper_iterable(operators)
        self.operators = list(operators)
        if not self.operators:
            raise ValueError("`operators` must be a non-empty list.")
        if len({operator.dtype for operator in self.operators}) > 1:
            raise TypeError(f"The operators must have the same dtype, not {[x.dtype.name for x in self.operators]}.")
        facts |= {key: True for key in shared if all(getattr(operator, key) for operator in self.operators)}
        self._start(self.operators[0].dtype, **facts)
        self._name = self._parameters["name"] or joint.join(operator.name for operator in self.operators)
        self.shape  # noqa: B018  # refuses operators that do not fit

    def _parts(self) -> list[tuple[Any, int]]:
        return [(operator, 2) for operator in self.operators]

    def _all_square(self) -> bool:
        return all(operator.is_square for operator in self.operators)


class LinearOperatorComposition(OfSeveral):
    """The product of operators."""

    def __init__(
        self,
        operators: Sequence[LinearOperator],
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str | None = None,
    ) -> None:
        self._start_with(operators, "_o_", "is_non_singular")
        for left, right in zip(self.operators, self.operators[1:]):
            left._operand(right, -1, False)

    def _sizes(self, size: Callable[[Any, int], Any]) -> tuple[Any, Any]:
        return size(self.operators[0], -2), size(self.operators[-1], -1)

    def _apply(self, x: Tensor, adjoint: bool) -> Tensor:
        return reduce(lambda y, one: one.matmul(y, adjoint), self.operators[:: 1 if adjoint else -1], x)

    def _undo(self, x: Tensor, adjoint: bool) -> Tensor:
        if not self._all_square():
            return super()._undo(x, adjoint)
        return reduce(lambda y, one: one.solve(y, adjoint), self.operators[:: -1 if adjoint else 1], x)

    def _determinant(self) -> Tensor:
        return (
            reduce(ops.Mul, [x.determinant() for x in self.operators]) if self._all_square() else super()._determinant()
        )

    def _log_abs_determinant(self) -> Tensor:
        if not self._all_square():
            return super()._log_abs_determinant()
        return reduce(ops.AddV2, [operator.log_abs_determinant() for operator in self.operators])
