"""Loading a SavedModel, and Tensorlet's additions for its signatures and for saving."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from tensorlet.base import cancellation, errors
from tensorlet.capi import endpoints, tensors, values
from tensorlet.capi.binding import shell
from tensorlet.capi.bridge import Pointer, invalid
from tensorlet.capi.running import CSession, RunRequest
from tensorlet.capi.shells.session_options import SessionOptions
from tensorlet.core import dtypes
from tensorlet.formats import messages
from tensorlet.objects.graphs.graph import Graph, find_operation
from tensorlet.objects.sessions.runner import check_target
from tensorlet.saving.sessions import session_models
from tensorlet.saving.sessions.session_models import SessionModel, is_action, look_up


@shell
def TF_LoadSessionFromSavedModel(
    options: SessionOptions | None,
    run_options: Pointer | None,
    folder: str,
    tags: Pointer,
    ntags: int,
    graph: Graph,
    meta_graph: Pointer | None,
) -> CSession:
    options = options or SessionOptions()
    check_target(options.target)
    milliseconds = values.read_buffer(run_options, messages.RunOptions).timeout_in_ms if run_options else 0
    if meta_graph and meta_graph.data:
        raise invalid("Passing non-empty TF_Buffer is invalid.")
    with cancellation.CancelToken(milliseconds / 1000).entered() if milliseconds > 0 else nullcontext():
        runner, model = session_models.load(folder, values.strings(tags, ntags), graph, options.config)
    if meta_graph:
        values.write_buffer(meta_graph, model.meta_graph)
    return CSession(runner, model)


def _model(session: CSession) -> SessionModel:
    if session.model is None:
        message = "The session has no signatures, as it was not made by TF_LoadSessionFromSavedModel"
        raise errors.FailedPreconditionError(None, None, message)
    return session.model


def _key_at(items: Mapping[str, Any], index: int) -> str:
    return values.at(keys := list(items), index, f"keys {keys}", errors.OutOfRangeError)


@shell
def TL_SessionNumSignatures(session: CSession) -> int:
    return len(_model(session).signatures)


@shell
def TL_SessionSignatureName(session: CSession, index: int) -> str:
    return _key_at(_model(session).signatures, index)


@shell
def TL_SignatureNumInputs(session: CSession, signature: str | None) -> int:
    return len(_model(session).signature(signature).inputs)


@shell
def TL_SignatureNumOutputs(session: CSession, signature: str | None) -> int:
    return len(_model(session).signature(signature).outputs)


def _describe(session: CSession, names: Mapping[str, str], index: int, output: Pointer) -> str:
    key = _key_at(names, index)
    if output and is_action(session.graph, names[key]):
        output[0] = endpoints.pointer_to(find_operation(session.graph, names[key])), -1
    elif output:
        output[0] = endpoints.output_of(session.tensor(names[key]))
    return key


@shell
def TL_SignatureInput(session: CSession, signature: str | None, index: int, output: Pointer) -> str:
    return _describe(session, _model(session).signature(signature).inputs, index, output)


@shell
def TL_SignatureOutput(session: CSession, signature: str | None, index: int, output: Pointer) -> str:
    return _describe(session, _model(session).signature(signature).outputs, index, output)


def _request(session: CSession, signature: str | None, inputs: Sequence[str], outputs: Sequence[str]) -> RunRequest:
    """Several inputs may stand for one tensor, which the last then feeds. An output that is an op to run gives true."""
    if len(set(inputs)) != len(inputs):
        raise invalid(f"An input is given more than once among {list(inputs)}")
    names = _model(session).signature(signature)
    feeds, wanted = (
        [*map(session.tensor, look_up(names.inputs, inputs, "input"))],
        look_up(names.outputs, outputs, "output"),
    )
    actions = [name for name in wanted if is_action(session.graph, name)]
    _, fetches, targets = session.named([], [name for name in wanted if name not in actions], actions)
    places = {feed: place for place, feed in enumerate(feeds)}
    prepared = session.runner.prepare(list(places), fetches, targets)

    def run(given: Sequence[Any], *options: Any) -> list[Any]:
        results = iter(prepared.run([given[place] for place in places.values()], *options))
        return [np.array(True) if name in actions else next(results) for name in wanted]

    types = iter(prepared.fetch_dtypes)
    fetch_codes = tensors.type_codes([dtypes.bool if name in actions else next(types) for name in wanted])
    plain = prepared if not actions and len(places) == len(feeds) else None
    return RunRequest(
        plain.run if plain else run, tensors.type_codes(x.dtype for x in feeds), fetch_codes, feeds, plain
    )


@shell
def TL_SessionRunSignature(
    session: CSession,
    signature: str | None,
    input_names: Pointer,
    inputs: Pointer,
    ninputs: int,
    output_names: Pointer,
    outputs: Pointer,
    noutputs: int,
) -> None:
    values.clear(outputs, noutputs)
    key = signature, tuple(values.strings(input_names, ninputs)), tuple(values.strings(output_names, noutputs))
    session.run(session.requests.get(key) or session.requests.add(key, _request(session, *key)), inputs, outputs)


@shell
def TL_SessionSave(session: CSession, folder: str) -> None:
    session_models.save(session.runner, session.model, folder)
