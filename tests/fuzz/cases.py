"""From a number to a mutated model. The same number and seeds always give the same one."""

import random
import struct
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from google.protobuf import text_format

from tensorlet.formats import messages, table
from tensorlet.formats.checksums import masked_crc
from tensorlet.formats.records import RecordWriter, read_records
from tests.fuzz import fields, graphs, values
from tests.fuzz.seeds import EMBEDDED, Seed

SHARES = {"graph": 80, "add_on": 6, "saved_model": 9, "checkpoint": 3, "records": 2, "dataset": 1, "chunked": 1}
COMPILED_SHARE = 0.5


@dataclass
class Case:
    model: Seed
    changes: list[str]
    compiled: bool
    seconds: float = 0.25
    """The timeout of the load and of each call, on NumPy."""
    limits: dict[str, int] = field(default_factory=dict)
    """In place of the fuzzer's, which are low."""


class Cases:
    def __init__(self, seeds):
        self.seeds = {kind: [seed for seed in seeds if seed.kind == kind] for kind in SHARES}
        self.donors = graphs.donors_among(seeds)

    def __getitem__(self, number):
        rng = random.Random(number)
        (kind,) = rng.choices(list(SHARES), [share * bool(self.seeds[kind]) for kind, share in SHARES.items()])
        seed = rng.choice(self.seeds[kind])
        model = replace(seed, files=dict(seed.files), calls=[(what, dict(feeds)) for what, feeds in seed.calls])
        with np.errstate(all="ignore"):
            changes = getattr(self, kind)(rng, model)
        return Case(model, changes, rng.random() < COMPILED_SHARE and kind in ("graph", "add_on", "saved_model"))

    def _structure(self, rng, graph, model):
        mutator = graphs.Mutator(rng, graph, model.calls, self.donors)
        return [mutator.mutate() for _ in range(rng.choice([1, 1, 1, 2, 2, 3, 4]))]

    def graph(self, rng, model):
        choice = rng.random()
        if choice < 0.1:
            return _damage(rng, model, "model.pb")
        graph = messages.GraphDef.FromString(model.files["model.pb"])
        if choice < 0.11:
            model.files["model.pb"] = text_format.MessageToString(graph).encode()
            return ["text", *_damage(rng, model, "model.pb")]
        changes = self._structure(rng, graph, model)
        model.files["model.pb"] = graph.SerializeToString(deterministic=True)
        return changes

    def add_on(self, rng, model):
        """Changes a file beside the graph, or else the model that is inside it."""
        if names := [name for name, content in model.files.items() if content and name != "model.pb"]:
            name = rng.choice(names)
            if name.endswith(".txt") or rng.random() < 0.2:
                return _damage(rng, model, name)
            model.files[name] = fields.mutate(rng, name, model.files[name])
            return [name]
        graph = messages.GraphDef.FromString(model.files["model.pb"])
        for node in graph.node:
            if node.name == EMBEDDED:
                tensor = node.attr["value"].tensor
                tensor.tensor_content = _damage_inside(rng, tensor.tensor_content)
                tensor.tensor_shape.dim[0].size = len(tensor.tensor_content)
            elif "model" in node.attr:
                node.attr["model"].s = _damage_inside(rng, node.attr["model"].s)
        model.files["model.pb"] = graph.SerializeToString(deterministic=True)
        return ["embedded"]

    def saved_model(self, rng, model):
        choice = rng.random()
        if choice < 0.15:
            return _damage(rng, model, "saved_model.pb")
        if choice < 0.25 and "variables/variables.index" in model.files:
            return self.checkpoint(rng, model)
        saved = messages.SavedModel.FromString(model.files["saved_model.pb"])
        meta = saved.meta_graphs[0]
        if choice < 0.6:
            changes = self._structure(rng, meta.graph_def, model)
        else:
            parts = [meta, *(meta.signature_def[key] for key in sorted(meta.signature_def))]
            parts += [meta.object_graph_def] * (6 if meta.object_graph_def.nodes else 0)
            words = [node.name + ":0" for node in meta.graph_def.node[:20]]
            words += [function.signature.name for function in meta.graph_def.library.function]
            changes = ["objects"] * rng.choice([1, 1, 2, 4])
            for _ in changes:
                values.mutate_message(rng, rng.choice(parts), words)
        model.files["saved_model.pb"] = saved.SerializeToString(deterministic=True)
        return changes

    def checkpoint(self, rng, model):
        """Most changes are sealed with a right checksum, or nothing behind that check would be tried."""
        names = [name for name in model.files if name.startswith(("data", "variables"))]
        (name,) = [name for name in names if name.endswith(".index")] or names
        choice = rng.random()
        if choice < 0.2:
            return _damage(rng, model, rng.choice(names))
        if choice < 0.4:
            model.files[name] = _damage_block(rng, model.files[name])
            return ["block"]
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "table")).write_bytes(model.files[name])
            entries = table.read_table(str(path))
            key = rng.choice(sorted(entries))
            if choice < 0.5:
                entries[values.mutate_bytes(rng, key)] = entries.pop(key)
            else:
                kind = "SavedTensorSlices" if name == "data" else "BundleEntryProto" if key else "BundleHeaderProto"
                entry = getattr(messages, kind).FromString(entries[key])
                values.mutate_message(rng, entry)
                entries[key] = entry.SerializeToString()
            table.write_table(str(path), entries)
            model.files[name] = path.read_bytes()
        return ["entry"]

    def records(self, rng, model):
        if model.calls[0][0] or rng.random() < 0.5:
            return _damage(rng, model, "data")
        length = struct.pack("<Q", values.integer(rng, 20) % 2**64)
        model.files["data"] = length + struct.pack("<I", masked_crc(length)) + model.files["data"][12:]
        return ["length"]

    def dataset(self, rng, model):
        """A tensor is changed under a right checksum, too."""
        if not (name := rng.choice(sorted(model.files))).endswith(".snapshot") or rng.random() < 0.2:
            return _damage(rng, model, name)
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "records")).write_bytes(model.files[name])
            tensors = list(read_records(str(path)))
            tensors[place] = _damage_inside(rng, tensors[place := rng.randrange(len(tensors))])
            with RecordWriter(str(path)) as writer:
                for tensor in tensors:
                    writer.write(tensor)
            model.files[name] = path.read_bytes()
        return ["tensor"]

    def chunked(self, rng, model):
        model.files["saved_model.cpb"] = _damage_inside(rng, model.files["saved_model.cpb"])
        return ["chunks"]


def _damage(rng, model, name):
    changes = ["bytes"] * rng.choice([1, 1, 2, 4])
    for _ in changes:
        model.files[name] = values.mutate_bytes(rng, model.files[name])
    return changes


def _damage_inside(rng, data):
    """Mostly keeps the length, and often aims at the ends, where the tables of fields are."""
    if rng.random() < 0.2:
        return values.mutate_bytes(rng, data) or b"\0"
    data = bytearray(data)
    places = rng.choice([range(len(data)), range(len(data)), range(128), range(-1200, 0)])
    for _ in range(rng.choice([1, 2, 4, 1 + len(places) // 100])):
        data[rng.choice(places) % len(data)] ^= rng.choice([1 << rng.randrange(8), rng.randrange(256)])
    return bytes(data)


def _damage_block(rng, data):
    """Changes a table's first block, which ends where a checksum of all before it stands."""
    end = next(n for n in range(1, len(data)) if masked_crc(data[:n]) == int.from_bytes(data[n : n + 4], "little"))
    block = values.mutate_bytes(rng, data[:end]).ljust(end, b"\0")[:end]
    return block + struct.pack("<I", masked_crc(block)) + data[end + 4 :]
