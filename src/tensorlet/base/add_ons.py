"""Which of TensorFlow's add-ons an op belongs to, for messages about one that is missing."""

from __future__ import annotations

_BEGINNINGS = {
    "TensorFlow Text": "TFText> ConstrainedSequence MaxSpanningTree RougeL",
    "TensorFlow Decision Forests": "SimpleML",
    "TensorFlow Addons": "Addons>",
    "TensorFlow I/O": "IO>",
    "TensorFlow Recommenders Addons": "TFRA>",
    "TensorFlow Quantum": "Tfq",
    "ScaNN": "Scann>",
    "Horovod": "Horovod",
    "TensorRT": "TRTEngineOp",
    "struct2tensor": "DecodeProtoSparse DecodeProtoMap EquiJoin RunLengthBefore",
    "tf-sentencepiece": "SentencepieceEncode SentencepieceDecode SentencepieceGetPiece",
}


def origin(op: str) -> str:
    """The words to put after the op's name, if any."""
    return next((f" of {name}" for name, starts in _BEGINNINGS.items() if op.startswith(tuple(starts.split()))), "")
