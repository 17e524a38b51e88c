"""`tensorlet check`."""

from __future__ import annotations

from collections.abc import Sequence

from tensorlet.base import errors
from tensorlet.cli.targets import choose, runnable
from tensorlet.cli.terminal import Report, line, listing, table
from tensorlet.saving.frozen import FrozenGraph
from tensorlet.saving.model import SavedModel
from tensorlet.saving.targets import GraphTarget, Missing, Model, SignatureTarget


def _missing_from_signature(model: SavedModel, name: str) -> Missing:
    try:
        return SignatureTarget(model.signatures[name]).shortfalls()
    except errors.UnimplementedError as error:
        return {error.message: []}


def report(opened: Model, signature: str | None, fetches: Sequence[str] | None, feeds: Sequence[str] | None) -> Report:
    model = runnable(opened, signature, [*(fetches or ()), *(feeds or ())])
    if isinstance(model, FrozenGraph):
        target = choose(model, None, fetches)
        assert isinstance(target, GraphTarget)
        found = {", ".join(target.fetches): target.shortfalls(feeds or ())}
    else:
        names = list(model.signatures) if signature is None else [signature]
        found = {name: _missing_from_signature(model, name) for name in names}
    return {"ok": not any(found.values()), "missing": found}


def render(report: Report) -> None:
    for name, missing in report["missing"].items():
        line(f"{name}: {'cannot run' if missing else 'ok, Tensorlet has all that it needs'}")
        if missing:
            table(["missing", "needed by"], [(lack, listing(nodes, 3)) for lack, nodes in sorted(missing.items())])
