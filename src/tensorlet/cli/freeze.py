"""`tensorlet freeze`."""

from __future__ import annotations

import os

from google.protobuf import text_format

from tensorlet import filesystem
from tensorlet.cli.targets import choose, dimensions
from tensorlet.cli.terminal import CommandError, Report, line, shape_text, size_text, table
from tensorlet.core.resources import Variable
from tensorlet.filesystem.access import resolve
from tensorlet.objects import nest
from tensorlet.ops.state.table_storage import Table
from tensorlet.saving.frozen import FrozenGraph
from tensorlet.saving.targets import Model, SignatureTarget, loader_of, path_of
from tensorlet.saving.writing.freezing import freeze


def report(model: Model, signature: str | None, output: str) -> Report:
    if isinstance(model, FrozenGraph):
        raise CommandError(f"{path_of(model)} is a GraphDef already. `tensorlet freeze` takes a SavedModel.")
    path = os.path.expanduser(output)
    if os.path.basename(path).lower() in ("saved_model.pb", "saved_model.pbtxt") or filesystem.for_path(path).isdir(
        path
    ):
        raise CommandError(
            f"--output names the file to write, such as frozen.pb. {output} is a folder or a SavedModel's."
        )
    target = choose(model, signature, None)
    assert isinstance(target, SignatureTarget)
    if resolve(path) == resolve(loader_of(target.signature).source):
        raise CommandError(f"--output would overwrite the model itself, {output}.")
    frozen = freeze(target.computation(target.inputs), loader_of(target.signature).asset_paths)
    as_text = path.lower().endswith(".pbtxt")
    content = (
        text_format.MessageToBytes(frozen.graph_def)
        if as_text
        else frozen.graph_def.SerializeToString(deterministic=True)
    )
    filesystem.write_file(path, content)

    def described(tensors: dict[str, str], specs: object) -> Report:
        return {
            key: {"tensor": tensor, "dtype": spec.dtype.name, "shape": dimensions(spec)}
            for (key, tensor), spec in zip(tensors.items(), nest.tensor_specs(specs))
        }

    return {
        "file": output,
        "signature": target.signature.name,
        "bytes": len(content),
        "nodes": len(frozen.graph_def.node),
        "variables": sum(isinstance(item, Variable) for item in frozen.held),
        "tables": sum(isinstance(item, Table) for item in frozen.held),
        "inputs": described(frozen.inputs, list(target.inputs.values())),
        "outputs": described(frozen.outputs, target.signature.structured_outputs),
    }


def render(report: Report) -> None:
    counts = ", ".join(f"{report[key]:,} {key}" for key in ("nodes", "variables", "tables") if report[key])
    line(f"Wrote signature {report['signature']} to {report['file']}: {counts}, {size_text(report['bytes'])}")
    rows = [
        (role, key, facts["tensor"], facts["dtype"], shape_text(facts["shape"]))
        for role in ("input", "output")
        for key, facts in report[f"{role}s"].items()
    ]
    table(["", "key", "tensor", "dtype", "shape"], rows)
