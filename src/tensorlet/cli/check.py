"""`tensorlet check`."""

from __future__ import annotations

from collections.abc import Sequence

from tensorlet.base import errors
from tensorlet.cli.targets import GraphTarget, Model, runnable
from tensorlet.cli.terminal import Report, line, listing, table
from tensorlet.saving.frozen import FrozenGraph
from tensorlet.saving.model import SavedModel

Missing = dict[str, list[str]]
"""Each thing that Tensorlet lacks, with the nodes that need it."""


def _missing_from_signature(model: SavedModel, name: str) -> Missing:
    try:
        signature = model.signatures[name]
        missing = signature._plan.shortfalls()
    except errors.UnimplementedError as error:
        return {error.message: []}
    if signature._failure is None:
        return missing
    if not isinstance(signature._failure, errors.UnimplementedError):
        raise signature._failure
    in_setup: Missing = {}
    for plan in model._self_setup_plans:
        for lack, nodes in plan.shortfalls().items():
            in_setup.setdefault(f"{lack}, to initialise the model", []).extend(nodes)
    return missing | (in_setup or {signature._failure.message: []})


def report(opened: Model, signature: str | None, fetches: Sequence[str] | None, feeds: Sequence[str] | None) -> Report:
    model = runnable(opened, signature, [*(fetches or ()), *(feeds or ())])
    if isinstance(model, FrozenGraph):
        target = GraphTarget(model, fetches or ())
        fed = dict.fromkeys(model._full_name(name, "inputs") for name in feeds or ())
        plan = model._request(target.fetches, [*fed, *target.needed_inputs(fed)])._plan
        found = {", ".join(target.fetches): plan.shortfalls()}
    else:
        names = list(model.signatures) if signature is None else [signature]
        found = {name: _missing_from_signature(model, name) for name in names}
    return {"ok": not any(found.values()), "missing": found}


def render(report: Report) -> None:
    for name, missing in report["missing"].items():
        line(f"{name}: {'cannot run' if missing else 'ok, Tensorlet has all that it needs'}")
        if missing:
            table(["missing", "needed by"], [(lack, listing(nodes, 3)) for lack, nodes in sorted(missing.items())])
