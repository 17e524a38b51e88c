"""Replays the requests that a model's maker stored with it."""

from __future__ import annotations

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.formats.reading import parse_binary
from tensorlet.formats.records import read_records
from tensorlet.serving import batches, calls, protocol
from tensorlet.serving.faults import invalid
from tensorlet.serving.options import ServerOptions
from tensorlet.serving.servables import Servable

MAX_RECORDS = 1000

_TRANSLATORS = {
    "predict_log": calls.predict,
    "classify_log": calls.classify,
    "regress_log": calls.regress,
    "multi_inference_log": calls.multi_inference,
}


def warm(servable: Servable, folder: str, options: ServerOptions) -> None:
    """A record that fails is the version's failure, as in TensorFlow Serving."""
    path = filesystem.join(folder, "assets.extra", "tf_serving_warmup_requests")
    if not filesystem.for_path(path).exists(path):
        return
    for number, record in enumerate(read_records(path), 1):
        if number > MAX_RECORDS:
            raise invalid(f"{path} has more than {MAX_RECORDS} records")
        logged = parse_binary(path, record, protocol.PredictionLog)
        if (kind := logged.WhichOneof("log_type")) is None:
            raise errors.UnimplementedError(None, None, f"Record {number} of {path} is not of {list(_TRANSLATORS)}")
        try:
            work = _TRANSLATORS[kind](servable, getattr(logged, kind).request, options)
            for _ in range(options.num_request_iterations_for_warmup or 1):
                work.answer(*(batches.run_together(signature, [inputs])[0] for signature, inputs in work.runs))
        except errors.OpError as error:
            raise errors.reworded(error, f"Record {number} of {path} failed. {error.message}") from None
