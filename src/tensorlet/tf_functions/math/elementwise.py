"""Elementwise functions that are one op each."""

from __future__ import annotations

from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.tf_functions.operands import TensorLike, binary, unary


def acos(x: TensorLike, name: str | None = None) -> Tensor:
    """The inverse cosine."""
    return unary("Acos", x, name)


def acosh(x: TensorLike, name: str | None = None) -> Tensor:
    """The inverse hyperbolic cosine."""
    return unary("Acosh", x, name)


def asin(x: TensorLike, name: str | None = None) -> Tensor:
    """The inverse sine."""
    return unary("Asin", x, name)


def asinh(x: TensorLike, name: str | None = None) -> Tensor:
    """The inverse hyperbolic sine."""
    return unary("Asinh", x, name)


def atan(x: TensorLike, name: str | None = None) -> Tensor:
    """The inverse tangent."""
    return unary("Atan", x, name)


def atanh(x: TensorLike, name: str | None = None) -> Tensor:
    """The inverse hyperbolic tangent."""
    return unary("Atanh", x, name)


def bessel_i0(x: TensorLike, name: str | None = None) -> Tensor:
    """The modified Bessel function of order 0."""
    return unary("BesselI0", x, name)


def bessel_i0e(x: TensorLike, name: str | None = None) -> Tensor:
    """`exp(-abs(x)) * bessel_i0(x)`."""
    return unary("BesselI0e", x, name)


def bessel_i1(x: TensorLike, name: str | None = None) -> Tensor:
    """The modified Bessel function of order 1."""
    return unary("BesselI1", x, name)


def bessel_i1e(x: TensorLike, name: str | None = None) -> Tensor:
    """`exp(-abs(x)) * bessel_i1(x)`."""
    return unary("BesselI1e", x, name)


def ceil(x: TensorLike, name: str | None = None) -> Tensor:
    """Rounds up."""
    return unary("Ceil", x, name)


def cos(x: TensorLike, name: str | None = None) -> Tensor:
    """The cosine."""
    return unary("Cos", x, name)


def cosh(x: TensorLike, name: str | None = None) -> Tensor:
    """The hyperbolic cosine."""
    return unary("Cosh", x, name)


def digamma(x: TensorLike, name: str | None = None) -> Tensor:
    """The derivative of `lgamma`."""
    return unary("Digamma", x, name)


def erf(x: TensorLike, name: str | None = None) -> Tensor:
    """The error function."""
    return unary("Erf", x, name)


def erfc(x: TensorLike, name: str | None = None) -> Tensor:
    """`1 - erf(x)`."""
    return unary("Erfc", x, name)


def erfinv(x: TensorLike, name: str | None = None) -> Tensor:
    """The inverse of `erf`."""
    return unary("Erfinv", x, name)


def exp(x: TensorLike, name: str | None = None) -> Tensor:
    """`e ** x`."""
    return unary("Exp", x, name)


def expm1(x: TensorLike, name: str | None = None) -> Tensor:
    """`exp(x) - 1`, accurate near 0."""
    return unary("Expm1", x, name)


def floor(x: TensorLike, name: str | None = None) -> Tensor:
    """Rounds down."""
    return unary("Floor", x, name)


def is_finite(x: TensorLike, name: str | None = None) -> Tensor:
    """Which elements are neither infinite nor NaN."""
    return unary("IsFinite", x, name)


def is_inf(x: TensorLike, name: str | None = None) -> Tensor:
    """Which elements are infinite."""
    return unary("IsInf", x, name)


def is_nan(x: TensorLike, name: str | None = None) -> Tensor:
    """Which elements are NaN."""
    return unary("IsNan", x, name)


def lgamma(x: TensorLike, name: str | None = None) -> Tensor:
    """The logarithm of the gamma function's magnitude."""
    return unary("Lgamma", x, name)


def log(x: TensorLike, name: str | None = None) -> Tensor:
    """The natural logarithm."""
    return unary("Log", x, name)


def log1p(x: TensorLike, name: str | None = None) -> Tensor:
    """`log(1 + x)`, accurate near 0."""
    return unary("Log1p", x, name)


def logical_not(x: TensorLike, name: str | None = None) -> Tensor:
    """`not x`."""
    return unary("LogicalNot", x, name)


def ndtri(x: TensorLike, name: str | None = None) -> Tensor:
    """The quantile function of the standard normal distribution."""
    return unary("Ndtri", x, name)


def negative(x: TensorLike, name: str | None = None) -> Tensor:
    """`-x`."""
    return unary("Neg", x, name)


def reciprocal(x: TensorLike, name: str | None = None) -> Tensor:
    """`1 / x`."""
    return unary("Reciprocal", x, name)


def rint(x: TensorLike, name: str | None = None) -> Tensor:
    """The nearest integer, with ties to even."""
    return unary("Rint", x, name)


def rsqrt(x: TensorLike, name: str | None = None) -> Tensor:
    """`1 / sqrt(x)`."""
    return unary("Rsqrt", x, name)


def sigmoid(x: TensorLike, name: str | None = None) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    return unary("Sigmoid", x, name)


def sign(x: TensorLike, name: str | None = None) -> Tensor:
    """-1, 0 or 1."""
    return unary("Sign", x, name)


def sin(x: TensorLike, name: str | None = None) -> Tensor:
    """The sine."""
    return unary("Sin", x, name)


def sinh(x: TensorLike, name: str | None = None) -> Tensor:
    """The hyperbolic sine."""
    return unary("Sinh", x, name)


def sqrt(x: TensorLike, name: str | None = None) -> Tensor:
    """The square root."""
    return unary("Sqrt", x, name)


def square(x: TensorLike, name: str | None = None) -> Tensor:
    """`x * x`."""
    return unary("Square", x, name)


def tan(x: TensorLike, name: str | None = None) -> Tensor:
    """The tangent."""
    return unary("Tan", x, name)


def tanh(x: TensorLike, name: str | None = None) -> Tensor:
    """The hyperbolic tangent."""
    return unary("Tanh", x, name)


def invert(x: TensorLike, name: str | None = None) -> Tensor:
    """Flips every bit."""
    return unary("Invert", x, name)


def subtract(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x - y`."""
    return binary("Sub", x, y, name)


def multiply(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x * y`."""
    return binary("Mul", x, y, name)


def pow(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x ** y`."""
    return binary("Pow", x, y, name)


def floordiv(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x // y`."""
    return binary("FloorDiv", x, y, name)


def floormod(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x % y`, which has the sign of `y`."""
    return binary("FloorMod", x, y, name)


def realdiv(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x / y` for floats."""
    return binary("RealDiv", x, y, name)


def truncatediv(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Divides, rounding towards zero."""
    return binary("TruncateDiv", x, y, name)


def truncatemod(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """The remainder of `truncatediv`."""
    return binary("TruncateMod", x, y, name)


def divide_no_nan(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x / y`, but 0 where `y` is 0."""
    return binary("DivNoNan", x, y, name)


def multiply_no_nan(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x * y`, but 0 where `y` is 0."""
    return binary("MulNoNan", x, y, name)


def maximum(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """The greater of `x` and `y`."""
    return binary("Maximum", x, y, name)


def minimum(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """The lesser of `x` and `y`."""
    return binary("Minimum", x, y, name)


def squared_difference(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`(x - y) ** 2`."""
    return binary("SquaredDifference", x, y, name)


def xdivy(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x / y`, but 0 where `x` is 0."""
    return binary("Xdivy", x, y, name)


def xlogy(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x * log(y)`, but 0 where `x` is 0."""
    return binary("Xlogy", x, y, name)


def xlog1py(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x * log1p(y)`, but 0 where `x` is 0."""
    return binary("Xlog1py", x, y, name)


def equal(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x == y`."""
    return binary("Equal", x, y, name)


def not_equal(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x != y`."""
    return binary("NotEqual", x, y, name)


def less(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x < y`."""
    return binary("Less", x, y, name)


def less_equal(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x <= y`."""
    return binary("LessEqual", x, y, name)


def greater(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x > y`."""
    return binary("Greater", x, y, name)


def greater_equal(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x >= y`."""
    return binary("GreaterEqual", x, y, name)


def logical_and(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x and y`."""
    return binary("LogicalAnd", x, y, name)


def logical_or(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x or y`."""
    return binary("LogicalOr", x, y, name)


def bitwise_and(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x & y` for integers."""
    return binary("BitwiseAnd", x, y, name)


def bitwise_or(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """The union of the bits of `x` and `y`."""
    return binary("BitwiseOr", x, y, name)


def bitwise_xor(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x ^ y` for integers."""
    return binary("BitwiseXor", x, y, name)


def left_shift(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x << y`."""
    return binary("LeftShift", x, y, name)


def right_shift(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x >> y`."""
    return binary("RightShift", x, y, name)


def atan2(y: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """The angle of the point (x, y)."""
    return binary("Atan2", y, x, name)


def igamma(a: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """The lower regularized incomplete gamma function."""
    return binary("Igamma", a, x, name)


def igammac(a: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """`1 - igamma(a, x)`."""
    return binary("Igammac", a, x, name)


def polygamma(a: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """The derivative of order `a` of `digamma`."""
    return binary("Polygamma", a, x, name)


def zeta(x: TensorLike, q: TensorLike, name: str | None = None) -> Tensor:
    """The Hurwitz zeta function."""
    return binary("Zeta", x, q, name)


def nextafter(x1: TensorLike, x2: TensorLike, name: str | None = None) -> Tensor:
    """The next float after `x1` in the direction of `x2`."""
    return binary("NextAfter", x1, x2, name)


def betainc(a: TensorLike, b: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """The regularized incomplete beta function."""
    return ops.Betainc(a, b, x, name=name)


mod = floormod
