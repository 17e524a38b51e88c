"""The older sessions, which own their graph and name its tensors with strings."""

from __future__ import annotations

from tensorlet.capi import running, values
from tensorlet.capi.binding import shell
from tensorlet.capi.bridge import Pointer
from tensorlet.capi.running import CSession
from tensorlet.capi.shells.session_options import SessionOptions
from tensorlet.objects.graphs.graph import Graph
from tensorlet.objects.sessions.runner import Runner, check_target
from tensorlet.objects.v1.importing import extend_graph, parse_graph_def


@shell
def TF_NewDeprecatedSession(options: SessionOptions) -> CSession:
    return CSession(Runner(Graph(), options.target, options.config))


@shell
def TF_Reset(options: SessionOptions, containers: Pointer, count: int) -> None:
    """As in TensorFlow, this closes every session of the process, and with them goes whatever their containers held."""
    check_target(options.target)
    for session in list(running.open_sessions):
        session.close()


@shell
def TF_ExtendGraph(session: CSession, proto: Pointer, length: int) -> None:
    session.runner.closing.check()
    extend_graph(session.graph, parse_graph_def(values.data(proto, length)))


def _names(*arrays: tuple[Pointer, int]) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(values.strings(*array)) for array in arrays)


@shell
def TF_Run(
    session: CSession,
    options: Pointer | None,
    input_names: Pointer,
    inputs: Pointer,
    ninputs: int,
    output_names: Pointer,
    outputs: Pointer,
    noutputs: int,
    targets: Pointer,
    ntargets: int,
    metadata: Pointer | None,
) -> None:
    values.clear(outputs, noutputs)
    names = _names((input_names, ninputs), (output_names, noutputs), (targets, ntargets))
    request = session.requests.get(names) or session.request(names, session.named(*names))
    session.run(request, inputs, outputs, options, metadata)


@shell
def TF_PRunSetup(
    session: CSession,
    input_names: Pointer,
    ninputs: int,
    output_names: Pointer,
    noutputs: int,
    targets: Pointer,
    ntargets: int,
    handle: Pointer,
) -> None:
    values.clear(handle, 1)
    names = _names((input_names, ninputs), (output_names, noutputs), (targets, ntargets))
    session.set_up_partial_run(session.named(*names), handle)


@shell
def TF_PRun(
    session: CSession,
    handle: str,
    input_names: Pointer,
    inputs: Pointer,
    ninputs: int,
    output_names: Pointer,
    outputs: Pointer,
    noutputs: int,
    targets: Pointer,
    ntargets: int,
) -> None:
    values.clear(outputs, noutputs)
    names = _names((input_names, ninputs), (output_names, noutputs), (targets, ntargets))
    session.run_partly(handle, session.named(*names), inputs, outputs)
