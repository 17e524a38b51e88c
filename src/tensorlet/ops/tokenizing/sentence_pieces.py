"""SentencePiece, by its own library."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from itertools import chain, dropwhile
from typing import Any

import numpy as np

from tensorlet.base import errors, extras
from tensorlet.compiler import machine
from tensorlet.core import dtypes
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType
from tensorlet.core.registry import ShapeRule, host_op
from tensorlet.core.resources import Resource
from tensorlet.core.signatures import as_bytes
from tensorlet.formats import messages
from tensorlet.ops.checks import of_kind, scalar_item
from tensorlet.ops.rules import fixed, like, scalar
from tensorlet.ops.sparse.partitions import splits_of
from tensorlet.ops.text.bytestrings import items, sizes, strings
from tensorlet.ops.tokenizing.batches import rows_of

_RELEASE = "0.2.1"
_BYTES_PER_THREAD = 1 << 11


@cache
def _unfit() -> str | None:
    """Later releases score a model's own symbols differently, and so choose other pieces than TensorFlow."""
    if absence := extras.absence("sentencepiece", "text"):
        return absence
    if (version := import_module("sentencepiece").__version__) != _RELEASE:
        return f"on sentencepiece {version}, only on the {_RELEASE} of the extra tensorlet[text]"
    return None


def _op(*names: str, shape: ShapeRule, **options: Any) -> Callable:
    return host_op(*names, shape=shape, needs=lambda _: _unfit(), **options)


def _check_replacements(table: bytes) -> None:
    """The library follows this table's links unchecked. It is a size, a trie as in `tries`, and the strings."""
    size = int.from_bytes(table[:4], "little")
    units, pool = np.frombuffer(table, "<u4", size // 4, 4), table[4 + size :]
    if not size or size % 1024 or units[0] >> 31 or not pool.endswith(b"\0"):
        raise ValueError("its table of replacements is not whole")
    links = units[nodes := np.flatnonzero(units >> 31 == 0)]
    bases = nodes ^ links >> 10 << (links >> 6 & 8)
    if bases.max() >= len(units) or (units[bases[links & 0x100 != 0]] & 0x7FFFFFFF >= len(pool)).any():
        raise ValueError("a link in its table of replacements leads nowhere")


class SentencePieceModel(Resource):
    def __init__(self, name: str, content: bytes) -> None:
        self.name, self.processor = name, import_module("sentencepiece").SentencePieceProcessor()
        try:
            parsed = import_module("sentencepiece.sentencepiece_model_pb2").ModelProto.FromString(content)
            for spec in (parsed.normalizer_spec, parsed.denormalizer_spec):
                if spec.precompiled_charsmap:
                    _check_replacements(spec.precompiled_charsmap)
            self.processor.load_from_serialized_proto(content)
        except (RuntimeError, OSError, ValueError, messages.DecodeError) as error:
            raise invalid(f"The SentencePiece model {name!r} is damaged or empty: {str(error)[:300]}") from None

    def piece(self, number: int) -> bytes:
        return as_bytes(self.processor.id_to_piece(number))

    def text(self, pieces: list) -> bytes:
        """As in TensorFlow, leading spaces all go, where the library now drops only that which it added."""
        decode = partial(self.processor.decode, out_type=bytes, num_threads=1)
        rest = list(dropwhile(lambda piece: not decode([piece]), pieces))
        return as_bytes(decode(rest)) if rest else b""

    def check_ids(self, ids: np.ndarray) -> None:
        if len(wrong := ids[(ids < 0) | (ids >= len(self.processor))]):
            message = f"The id {wrong[0]} is not in the SentencePiece model, which has {len(self.processor)} pieces"
            raise errors.OutOfRangeError(None, None, message)

    def marks(self, wanted: np.ndarray, option: str) -> list[int]:
        """The id that `add_bos` or `add_eos` adds, if it is wanted."""
        if not scalar_item(wanted, option):
            return []
        if (number := self.processor.bos_id() if option == "add_bos" else self.processor.eos_id()) < 0:
            raise invalid(f"The SentencePiece model {self.name!r} has no piece for {option}")
        return [number]


@contextmanager
def _using(handle: Any) -> Iterator[SentencePieceModel]:
    model = of_kind(handle, SentencePieceModel, "the handle of a SentencePiece model")
    try:
        yield model
    except (RuntimeError, UnicodeDecodeError) as error:
        raise invalid(f"The SentencePiece model {model.name!r} failed: {str(error)[:300]}") from None


@_op("SentencepieceOp", shape=scalar, constant=True)
def create(context: Context, *, model: str, container: str, shared_name: str, use_node_name_sharing: bool) -> Resource:
    def load(name: str) -> Resource:
        return SentencePieceModel(name, as_bytes(model))

    if shared_name or use_node_name_sharing:
        return context.shared("sentencepiece", container, shared_name, load)
    return context.state(lambda: load(context.name)) if context.name else load("")


def _parsed(kind: str, data: bytes) -> Any:
    return getattr(import_module("sentencepiece.sentencepiece_pb2"), f"{kind}SentencePieceText").FromString(data)


def _encoded(processor: Any, texts: list[bytes], counts: np.ndarray, alphas: np.ndarray, best: bool, form: Any) -> list:
    """One result for each text, or with `best` up to `counts` of them."""
    if best:
        if counts.ndim or counts < 1:
            raise invalid(f"With return_nbest, nbest_size must be a scalar and at least 1, got {counts}")
        found = processor.nbest_encode(texts, nbest_size=int(counts), out_type=form)
        return [one for each in found for one in (each if form is int else _parsed("NBest", each).nbests)]
    if not np.count_nonzero(counts >> 1):
        threads = min(machine.thread_count(), 1 + sum(map(len, texts)) // _BYTES_PER_THREAD)
        found = processor.encode(texts, out_type=form, num_threads=threads) if texts else []
    else:
        settings = (np.broadcast_to(each, len(texts)).tolist() for each in (counts, alphas))
        found = [
            processor.encode(text, out_type=form, enable_sampling=count not in (0, 1), nbest_size=count, alpha=alpha)
            for text, count, alpha in zip(texts, *settings)
        ]
    return found if form is int else [_parsed("", one) for one in found]


@_op("SentencepieceTokenizeOp", "SentencepieceTokenizeWithOffsetsOp", shape=fixed([None]))
def tokenize(
    context: Context,
    handle: Any,
    x: np.ndarray,
    *options: np.ndarray,
    out_type: DType,
    return_nbest: bool,
    op_name: str,
) -> tuple[np.ndarray, ...]:
    counts, alphas, add_bos, add_eos, reverse = options
    with_offsets, as_ids = "Offsets" in op_name, out_type is dtypes.int32
    with _using(handle) as model:
        before, after = model.marks(add_bos, "add_bos"), model.marks(add_eos, "add_eos")
        step = -1 if scalar_item(reverse, "reverse") else 1
        form = int if as_ids and not with_offsets else "serialized_proto"
        rows = _encoded(model.processor, items(x), counts, alphas, return_nbest, form)
        if form is int:
            rows = [[*before, *row, *after][::step] for row in rows]
            return np.fromiter(chain.from_iterable(rows), np.int32), splits_of(sizes(rows))
        first, last = ([(n if as_ids else model.piece(n), 0, 0) for n in marks] for marks in (before, after))
        rows = [[(p.id if as_ids else as_bytes(p.piece), p.begin, p.end) for p in row.pieces] for row in rows]
    rows = [[*first, *row, *last][::step] for row in rows]
    values, starts, ends = np.array(list(chain.from_iterable(rows)), object).reshape(-1, 3).T
    return (values, splits_of(sizes(rows)), starts, ends)[: 4 if with_offsets else 2]


@_op("SentencepieceDetokenizeOp", shape=fixed([None]))
def detokenize(context: Context, handle: Any, x: np.ndarray, splits: np.ndarray, *options: np.ndarray) -> np.ndarray:
    """`add_bos` and `add_eos` add pieces that have no text."""
    step = -1 if scalar_item(options[2], "reverse") else 1
    with _using(handle) as model:
        if x.dtype.kind == "i":
            model.check_ids(x)
        pieces = x.ravel().tolist() if x.dtype.kind == "i" else [piece.decode() for piece in items(x)]
        return strings([model.text(row[::step]) for row in rows_of(pieces, splits)])


@_op("SentencepieceVocabSizeOp", shape=scalar)
def vocabulary_size(context: Context, handle: Any) -> int:
    with _using(handle) as model:
        return len(model.processor)


@_op("SentencepieceIdToStringOp", shape=like(1))
def pieces_of_ids(context: Context, handle: Any, ids: np.ndarray) -> np.ndarray:
    with _using(handle) as model:
        model.check_ids(ids)
        return strings(map(model.piece, ids.ravel().tolist()), ids.shape)


@_op("SentencepieceStringToIdOp", shape=like(1))
def ids_of_pieces(context: Context, handle: Any, pieces: np.ndarray) -> np.ndarray:
    with _using(handle) as model:
        return np.fromiter(map(model.processor.piece_to_id, items(pieces)), np.int32).reshape(pieces.shape)
