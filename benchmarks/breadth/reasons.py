"""Why an op is slower than on TensorFlow, for the manual's table."""

import re

_REASONS = {
    "StringSplit.*|StringLower|Substr|(En|De)codeBase64|UnicodeEncode|DecodeCSV": (
        "The text is scanned on one core, and each string that is returned becomes a Python object, which TensorFlow "
        "puts off until `numpy()`"
    ),
    ".*Proto.*|DecodeJSONExample|(Des|S)erialize(Many)?Sparse|ScalarSummary": "Python handles one message at a time",
    ".*BoundingBox.*|.*CandidateSampler|CTC(Loss|Beam).*|EditDistance|RandomIndexShuffle|XlaVariadicSort": (
        "A loop in Python goes over the boxes, attempts, draws or steps"
    ),
    ".*(Poisson|Gamma|TruncatedNormal|Binomial|Multinomial|Shuffle)(V.)?": (
        "It draws TensorFlow's very numbers, in rounds on NumPy and on one core"
    ),
    "Svd|.*Eig(V2)?|Qr|Matrix(SquareRoot|Logarithm|SolveLs)|TridiagonalSolve": (
        "Thousands of tiny matrices go through NumPy and LAPACK, on one core"
    ),
    "Erfinv|Ndtri|Bessel.*|Fresnel.*|Expint|Dawsn|Digamma|.*ammaGrad.*": "It is worked out in float64",
    "SobolSample": "SciPy makes the sequence anew for each call",
    "Encode(Png|Jpeg.*)": "Pillow encodes it",
    "(Resource)?(SparseApply.*|ScatterDiv)": "It runs on NumPy, in another round each time that a row is named again",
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
