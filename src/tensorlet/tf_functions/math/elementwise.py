"""Elementwise functions that are one op each."""

from __future__ import annotations

from typing import Any, Protocol

from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.tf_functions.operands import TensorLike, binary, unary


class OfOne(Protocol):
    def __call__(self, x: TensorLike, name: str | None = None) -> Tensor: ...


class OfTwo(Protocol):
    def __call__(self, x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor: ...


def _named(function: Any, name: str, doc: str) -> Any:
    function.__name__, function.__qualname__, function.__doc__ = name, name, doc
    return function


def _one(public: str, op: str, doc: str) -> OfOne:
    def function(x: TensorLike, name: str | None = None) -> Tensor:
        return unary(op, x, name)

    return _named(function, public, doc)


def _two(public: str, op: str, doc: str) -> OfTwo:
    def function(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
        return binary(op, x, y, name)

    return _named(function, public, doc)


acos = _one("acos", "Acos", "The inverse cosine.")
acosh = _one("acosh", "Acosh", "The inverse hyperbolic cosine.")
asin = _one("asin", "Asin", "The inverse sine.")
asinh = _one("asinh", "Asinh", "The inverse hyperbolic sine.")
atan = _one("atan", "Atan", "The inverse tangent.")
atanh = _one("atanh", "Atanh", "The inverse hyperbolic tangent.")
bessel_i0 = _one("bessel_i0", "BesselI0", "The modified Bessel function of order 0.")
bessel_i0e = _one("bessel_i0e", "BesselI0e", "`exp(-abs(x)) * bessel_i0(x)`.")
bessel_i1 = _one("bessel_i1", "BesselI1", "The modified Bessel function of order 1.")
bessel_i1e = _one("bessel_i1e", "BesselI1e", "`exp(-abs(x)) * bessel_i1(x)`.")
bessel_j0 = _one("bessel_j0", "BesselJ0", "The Bessel function of the first kind and order 0.")
bessel_j1 = _one("bessel_j1", "BesselJ1", "The Bessel function of the first kind and order 1.")
bessel_k0 = _one("bessel_k0", "BesselK0", "The modified Bessel function of the second kind and order 0.")
bessel_k0e = _one("bessel_k0e", "BesselK0e", "`exp(x) * bessel_k0(x)`.")
bessel_k1 = _one("bessel_k1", "BesselK1", "The modified Bessel function of the second kind and order 1.")
bessel_k1e = _one("bessel_k1e", "BesselK1e", "`exp(x) * bessel_k1(x)`.")
bessel_y0 = _one("bessel_y0", "BesselY0", "The Bessel function of the second kind and order 0.")
bessel_y1 = _one("bessel_y1", "BesselY1", "The Bessel function of the second kind and order 1.")
ceil = _one("ceil", "Ceil", "Rounds up.")
cos = _one("cos", "Cos", "The cosine.")
cosh = _one("cosh", "Cosh", "The hyperbolic cosine.")
dawsn = _one("dawsn", "Dawsn", "Dawson's integral.")
digamma = _one("digamma", "Digamma", "The derivative of `lgamma`.")
erf = _one("erf", "Erf", "The error function.")
erfc = _one("erfc", "Erfc", "`1 - erf(x)`.")
erfinv = _one("erfinv", "Erfinv", "The inverse of `erf`.")
exp = _one("exp", "Exp", "`e ** x`.")
expint = _one("expint", "Expint", "The exponential integral.")
expm1 = _one("expm1", "Expm1", "`exp(x) - 1`, accurate near 0.")
floor = _one("floor", "Floor", "Rounds down.")
fresnel_cos = _one("fresnel_cos", "FresnelCos", "Fresnel's cosine integral.")
fresnel_sin = _one("fresnel_sin", "FresnelSin", "Fresnel's sine integral.")
is_finite = _one("is_finite", "IsFinite", "Which elements are neither infinite nor NaN.")
is_inf = _one("is_inf", "IsInf", "Which elements are infinite.")
is_nan = _one("is_nan", "IsNan", "Which elements are NaN.")
lgamma = _one("lgamma", "Lgamma", "The logarithm of the gamma function's magnitude.")
log = _one("log", "Log", "The natural logarithm.")
log1p = _one("log1p", "Log1p", "`log(1 + x)`, accurate near 0.")
logical_not = _one("logical_not", "LogicalNot", "`not x`.")
ndtri = _one("ndtri", "Ndtri", "The quantile function of the standard normal distribution.")
negative = _one("negative", "Neg", "`-x`.")
reciprocal = _one("reciprocal", "Reciprocal", "`1 / x`.")
rint = _one("rint", "Rint", "The nearest integer, with ties to even.")
rsqrt = _one("rsqrt", "Rsqrt", "`1 / sqrt(x)`.")
sigmoid = _one("sigmoid", "Sigmoid", "`1 / (1 + exp(-x))`.")
sign = _one("sign", "Sign", "-1, 0 or 1.")
sin = _one("sin", "Sin", "The sine.")
sinh = _one("sinh", "Sinh", "The hyperbolic sine.")
spence = _one("spence", "Spence", "Spence's integral, the dilogarithm of `1 - x`.")
sqrt = _one("sqrt", "Sqrt", "The square root.")
square = _one("square", "Square", "`x * x`.")
tan = _one("tan", "Tan", "The tangent.")
tanh = _one("tanh", "Tanh", "The hyperbolic tangent.")
invert = _one("invert", "Invert", "Flips every bit.")

subtract = _two("subtract", "Sub", "`x - y`.")
multiply = _two("multiply", "Mul", "`x * y`.")
pow = _two("pow", "Pow", "`x ** y`.")
floordiv = _two("floordiv", "FloorDiv", "`x // y`.")
floormod = _two("floormod", "FloorMod", "`x % y`, which has the sign of `y`.")
realdiv = _two("realdiv", "RealDiv", "`x / y` for floats.")
truncatediv = _two("truncatediv", "TruncateDiv", "Divides, rounding towards zero.")
truncatemod = _two("truncatemod", "TruncateMod", "The remainder of `truncatediv`.")
multiply_no_nan = _two("multiply_no_nan", "MulNoNan", "`x * y`, but 0 where `y` is 0.")
maximum = _two("maximum", "Maximum", "The greater of `x` and `y`.")
minimum = _two("minimum", "Minimum", "The lesser of `x` and `y`.")
squared_difference = _two("squared_difference", "SquaredDifference", "`(x - y) ** 2`.")
xdivy = _two("xdivy", "Xdivy", "`x / y`, but 0 where `x` is 0.")
xlogy = _two("xlogy", "Xlogy", "`x * log(y)`, but 0 where `x` is 0.")
xlog1py = _two("xlog1py", "Xlog1py", "`x * log1p(y)`, but 0 where `x` is 0.")
equal = _two("equal", "Equal", "`x == y`.")
not_equal = _two("not_equal", "NotEqual", "`x != y`.")
less = _two("less", "Less", "`x < y`.")
less_equal = _two("less_equal", "LessEqual", "`x <= y`.")
greater = _two("greater", "Greater", "`x > y`.")
greater_equal = _two("greater_equal", "GreaterEqual", "`x >= y`.")
logical_and = _two("logical_and", "LogicalAnd", "`x and y`.")
logical_or = _two("logical_or", "LogicalOr", "`x or y`.")
bitwise_and = _two("bitwise_and", "BitwiseAnd", "`x & y` for integers.")
bitwise_or = _two("bitwise_or", "BitwiseOr", "The union of the bits of `x` and `y`.")
bitwise_xor = _two("bitwise_xor", "BitwiseXor", "`x ^ y` for integers.")
left_shift = _two("left_shift", "LeftShift", "`x << y`.")
right_shift = _two("right_shift", "RightShift", "`x >> y`.")
mod = floormod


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
