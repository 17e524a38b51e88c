"""Why an op is slower than on TensorFlow, for the manual's table."""

import re

_REASONS = {
    "String.*|Substr|(En|De)codeBase64|UnicodeEncode|DecodeCSV": "A routine scans the text on one core",
    ".*Proto.*|DecodeJSONExample|(Des|S)erialize(Many)?Sparse|ScalarSummary|EncodePng": (
        "Python takes one message or tiny image at a time"
    ),
    ".*CandidateSampler|CTC(Loss|Beam).*|XlaVariadicSort": "A loop in Python goes over the draws or steps",
    "RandomIndexShuffle|SparseAdd.*|EditDistance": "It first sorts its input, on one core",
    ".*(Poisson|Gamma|TruncatedNormal|Binomial|Multinomial|Shuffle)(V.)?": (
        "It draws TensorFlow's very numbers, in rounds on NumPy and on one core"
    ),
    "Svd|.*Eig(V2)?|Qr|Matrix(SquareRoot|Logarithm|SolveLs)|TridiagonalSolve": (
        "Thousands of tiny matrices go through NumPy and LAPACK, on one core"
    ),
    "Erfinv|Ndtri|Bessel.*|Fresnel.*|Expint|Dawsn|Digamma|.*ammaGrad.*": "It is worked out in float64",
    "SobolSample": "SciPy steps through all the points that are skipped, on each call",
    "EncodeJpeg.*": "Pillow encodes it",
    "(Resource)?(SparseApply.*|ScatterDiv)": "Each update of its scenario's tiny tensors is some hundred Python calls",
    "Tensor(List|Array).*|.*Table.*|Ref.*|.*TemporaryVariable|SymbolicGradient|XlaScatter|ResourceStridedSliceAssign": (
        "Its scenario is many stateful steps on tiny tensors, which Python takes one by one"
    ),
    ".*FFT[23]D|HSVToRGB|CropAndResizeGrad.*|ScaleAndTranslateGrad|.*MatMul|Conv.*|Dilation.*|Histogram.*": (
        "It is compiled from general primitives, where TensorFlow has a kernel for just this"
    ),
}


def why_slower(op: str) -> str:
    found = (why for pattern, why in _REASONS.items() if re.fullmatch(pattern, op))
    return next(found, "It runs on one core, mostly as several passes of NumPy")
