"""What a model's ops may do to files, by every op and every way of running them."""

import os
import pickle

import numpy as np
import pytest

import tensorlet as tf
from tensorlet.filesystem import access
from tensorlet.formats import messages
from tests.absences import needs_posix
from tests.cli.conftest import cli  # noqa: F401

pytestmark = needs_posix
v1, raw = tf.compat.v1, tf.raw_ops
TEXT = tf.TensorSpec([], tf.string, "text")


def denied():
    return pytest.raises(tf.errors.PermissionDeniedError, match="set_allowed_paths")


def from_table(path):
    table = raw.HashTableV2(key_dtype=tf.string, value_dtype=tf.int64, shared_name="lines")
    raw.InitializeTableFromTextFileV2(table_handle=table, filename=path, key_index=-2, value_index=-1)


def summary(path):
    raw.CreateSummaryFileWriter(
        writer=raw.SummaryWriter(shared_name="log"), logdir=path, max_queue=1, flush_millis=1, filename_suffix=""
    )


def lines(path):
    raw.TextLineDataset(filenames=path, compression_type="", buffer_size=0)


def merge(path):
    raw.MergeV2Checkpoints(checkpoint_prefixes=tf.stack([path]), destination_prefix=path + "2")


READS = {
    "read": lambda path: raw.ReadFile(filename=path),
    "list": lambda path: raw.MatchingFiles(pattern=path),
    "table": from_table,
    "lines": lines,
    "restore": lambda path: raw.RestoreV2(prefix=path, tensor_names=["a"], shape_and_slices=[""], dtypes=[tf.int32])[0],
    "old_restore": lambda path: raw.Restore(file_pattern=path, tensor_name="a", dt=tf.int32),
}
WRITES = {
    "write": lambda path: raw.WriteFile(filename=path, contents="new"),
    "save": lambda path: raw.SaveV2(prefix=path, tensor_names=["a"], shape_and_slices=[""], tensors=[1]),
    "old_save": lambda path: raw.Save(filename=path, tensor_names=["a"], data=[1]),
    "merge": merge,
    "summary": summary,
}


def signature(use):
    def call(text):
        result = use(text)
        return {"y": result if isinstance(result, tf.Tensor) else text}

    return tf.function(call, [TEXT])


@pytest.fixture(autouse=True)
def _nothing_is_allowed(monkeypatch):
    monkeypatch.setattr(access, "allowed_paths", [])


def fill(folder):
    """A file and a checkpoint of one name."""
    folder.mkdir(exist_ok=True)
    (path := folder / "data").write_text("secret")
    WRITES["save"](str(path))
    return str(path)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def private(tmp_path):
    return fill(tmp_path / "private")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root, folder = tf.Module(), tmp_path_factory.mktemp("policy")
    root.w, root.read = tf.Variable(2.0), signature(READS["read"])
    root.scaled = tf.function(
        lambda x, text: x * root.w * tf.cast(tf.strings.length(tf.io.read_file(text)), tf.float32),
        [tf.TensorSpec([]), TEXT],
    )
    tf.saved_model.save(root, folder, {name: signature(use) for name, use in (READS | WRITES).items()})
    fill(folder / "assets")
    return folder


@pytest.mark.parametrize("name", READS | WRITES)
def test_fed_text_grants_nothing(name, folder, private, tmp_path):
    call, before = tf.saved_model.load(folder).signatures[name], (contents(tmp_path), contents(folder))
    with denied():
        call(text=private)
    if name in READS:
        call(text=str(folder / "assets/data"))
    else:
        with denied():
            call(text=str(folder / "assets/data"))
    assert (contents(tmp_path), contents(folder)) == before
    tf.config.set_allowed_paths([tmp_path])
    call(text=private if name != "summary" else str(tmp_path / "log"))
    assert (contents(tmp_path) == before[0]) == (name in (*READS, "save"))


def gradient(model, text, how="gradient"):
    with tf.GradientTape() as tape:
        y = model.scaled(tf.constant(1.0), text)
    return getattr(tape, how)(y, model.w)


def in_session(model, text):
    with tf.Graph().as_default(), v1.Session() as session:
        meta_graph = v1.saved_model.load(session, ["serve"], model._self_loader.folder)
        found = meta_graph.signature_def["read"]
        return session.run(found.outputs["y"].name, {found.inputs["text"].name: text.numpy()})


def in_own_graph(model, text):
    path = text.numpy()
    with tf.Graph().as_default(), v1.Session() as session:
        return session.run(model.read(v1.placeholder_with_default(path, [])))


def saved_again(model, text):
    holder = tf.Module()
    holder.model, holder.read = model, tf.function(lambda text: model.read(text), [TEXT])
    tf.saved_model.save(holder, again := os.fsdecode(text.numpy()) + "-again")
    return tf.saved_model.load(again).read(text)


WAYS = {
    "function": lambda model, text: model.read(text),
    "traced": lambda model, text: tf.function(lambda text: model.read(text))(text),
    "traced signature": lambda model, text: tf.function(lambda: model.signatures["read"](text=text))(),
    "branch": lambda model, text: tf.function(lambda b: tf.cond(b, lambda: model.read(text)["y"], lambda: text))(
        tf.constant(True)
    ),
    "vectorized": lambda model, text: tf.vectorized_map(lambda x: model.scaled(x, text), tf.ones(2)),
    "tape": gradient,
    "traced tape": lambda model, text: tf.function(gradient)(model, text),
    "jacobian": lambda model, text: tf.function(gradient)(model, text, "jacobian"),
    "pickle": lambda model, text: pickle.loads(pickle.dumps(model)).read(text),
    "pickled trace": lambda model, text: pickle.loads(
        pickle.dumps(tf.function(lambda text: model.read(text)).get_concrete_function(TEXT))
    )(text),
    "session": in_session,
    "own graph": in_own_graph,
    "saved again": saved_again,
}


@pytest.mark.parametrize("way", WAYS)
def test_every_way_in(way, folder, private):
    model, text = tf.saved_model.load(folder), tf.constant(private)
    with denied():
        WAYS[way](model, text)
    tf.config.set_allowed_paths([private])
    WAYS[way](model, text)


def test_commands(cli, folder, private, tmp_path):  # noqa: F811
    (tmp_path / "rows.csv").write_text(f"text\n{private}\n")
    given = "--signature", "read"
    for command in (
        *((name, folder, *given, "--input", f"text={private}") for name in ("run", "explain")),
        ("predict", folder, "rows.csv", *given, "--output", "out", "--on-error", "reject"),
    ):
        cli(*command).refused("--allow-path")
        assert cli(*command, "--allow-path", private).status == 0


def test_links_lead_nowhere(private, tmp_path):
    signatures = {name: signature(READS[name]) for name in ("list", "restore")}
    tf.saved_model.save(tf.Module(), folder := tmp_path / "model", signatures)
    (folder / "link").symlink_to(tmp_path / "private")
    (folder / "own.index").write_bytes((tmp_path / "private/data.index").read_bytes())
    (folder / "own.data-00000-of-00001").symlink_to(f"{private}.data-00000-of-00001")
    model = tf.saved_model.load(folder)
    for name, text in [("list", "l*/d*"), ("list", "l*/absent*"), ("restore", "own")]:
        with denied() as refusal:
            model.signatures[name](text=f"{folder}/{text}")
        assert name == "restore" or "/data" not in refusal.value.message


def test_no_folder_is_made_on_the_way(folder, tmp_path):
    tf.config.set_allowed_paths([tmp_path / "allowed"])
    tf.saved_model.load(folder).signatures["write"](text=f"{tmp_path}/new/../allowed/file")
    assert os.listdir(tmp_path) == ["allowed"]


def test_own_nodes_are_free_and_lend_nothing(private):
    with tf.Graph().as_default() as graph:
        tf.io.read_file(v1.placeholder(tf.string, name="path"), "text")
    with tf.Graph().as_default(), v1.Session() as session:
        (theirs,) = tf.import_graph_def(graph.as_graph_def(), {"path:0": tf.constant(private)}, ["text:0"])
        path = v1.placeholder(tf.string)
        mine = tf.cond(tf.equal(path, private), lambda: tf.io.read_file(path), lambda: path)
        assert session.run(mine, {path: private}) == b"secret"
        with denied():
            session.run([mine, theirs], {path: private})


# Savers.


@pytest.fixture(scope="module")
def real_savers(tmp_path_factory):
    """TensorFlow's meta graphs, of a variable that starts at 3: plain, sharded, of the old format, and version 2's."""
    import tensorflow

    found, old = {}, tensorflow.compat.v1
    options = {"plain": {}, "sharded": {"sharded": True}, "old": {"sharded": True, "write_version": 1}}
    for name, chosen in options.items():
        with tensorflow.Graph().as_default():
            old.get_variable("w", initializer=3.0)
            found[name] = old.train.Saver(**chosen).export_meta_graph().SerializeToString()
    root = tensorflow.Module()
    root.w = tensorflow.Variable(3.0, name="w")
    tensorflow.saved_model.save(root, str(folder := tmp_path_factory.mktemp("saver")))
    saved = messages.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    found["version 2"] = saved.meta_graphs[0].SerializeToString()
    return found


@pytest.mark.parametrize("how", ["methods", "names", "bare graph"])
@pytest.mark.parametrize("kind", ["plain", "sharded", "old", "version 2"])
def test_a_real_saver_works(real_savers, kind, how, tmp_path):
    meta_graph, prefix = messages.MetaGraphDef.FromString(real_savers[kind]), str(tmp_path / "new/model")
    names = meta_graph.saver_def
    with tf.Graph().as_default() as graph, v1.Session() as session:
        if how == "bare graph":
            tf.import_graph_def(meta_graph.graph_def, name="")
        else:
            saver = v1.train.import_meta_graph(meta_graph)
        handle, value = graph.get_tensor_by_name("w:0"), v1.placeholder(tf.float32)
        assign = raw.AssignVariableOp(resource=handle, value=value)
        session.run(assign, {value: 3})
        (tmp_path / "new").mkdir()
        if how == "methods":
            saver.save(session, prefix, write_meta_graph=False)
        else:
            session.run(names.save_tensor_name, {names.filename_tensor_name: prefix})
        session.run(assign, {value: 4})
        prefix += "-?????-of-00001" * (kind == "old")
        if how == "methods":
            saver.restore(session, prefix)
        else:
            session.run(names.restore_op_name, {names.filename_tensor_name: prefix})
        assert session.run(raw.ReadVariableOp(resource=handle, dtype=tf.float32)) == 3


def test_a_pruned_saver_works(real_savers, tmp_path):
    graph_def, prefix = messages.MetaGraphDef.FromString(real_savers["plain"]).graph_def, tf.constant(f"{tmp_path}/a")
    whole = v1.wrap_function(lambda: tf.import_graph_def(graph_def, name=""), [])
    raw.SaveV2(prefix=prefix, tensor_names=["w"], shape_and_slices=[""], tensors=[7.0])
    whole.prune("save/Const:0", "save/restore_all")(prefix)
    whole.prune("save/Const:0", "save/control_dependency:0")(prefix + "2")
    assert tf.train.load_variable(f"{tmp_path}/a2", "w") == 7


def impostor(effect, answer=lambda text: text, end="control_dependency"):
    """A meta graph that has a Saver's names, and declares them to be one."""
    with tf.Graph().as_default():
        text = v1.placeholder(tf.string, [], "save/Const")
        with tf.control_dependencies([effect(text)]):
            tf.identity(answer(text), f"save/{end}")
        names = {"filename_tensor_name": text.name, "save_tensor_name": f"save/{end}:0"}
        return v1.train.export_meta_graph(saver_def=messages.SaverDef(restore_op_name="save/restore_all", **names))


def run_impostor(meta_graph, text, end="save/control_dependency:0"):
    with tf.Graph().as_default(), v1.Session() as session:
        v1.train.import_meta_graph(meta_graph)
        return session.run(end, {"save/Const:0": text})


@pytest.mark.parametrize(
    "effect",
    [WRITES["write"], READS["read"], READS["list"], lambda text: WRITES["save"](text + "-other")],
    ids=["write", "read", "list", "other prefix"],
)
def test_a_saver_gets_only_its_checkpoint(effect, private):
    with denied():
        run_impostor(impostor(effect), private)


def test_a_restore_does_not_write(private):
    with denied():
        run_impostor(impostor(WRITES["save"], end="restore_all"), private, "save/restore_all")


def test_a_run_that_gives_an_answer_is_no_savers(private):
    with denied():
        run_impostor(impostor(tf.identity, lambda text: tf.strings.as_string(READS["restore"](text))), private)
    with denied():
        run_impostor(impostor(WRITES["save"], lambda text: tf.constant("cat")), private)


@pytest.mark.parametrize("offer", ["signature", "collection"])
def test_an_offered_input_is_no_prefix(offer, private):
    run_impostor(meta_graph := impostor(WRITES["save"]), private)
    if offer == "signature":
        meta_graph.signature_def["serving_default"].inputs["text"].name = "save/Const"
    else:
        meta_graph.collection_def["inputs"].node_list.value.append("save/Const:0")
    with denied():
        run_impostor(meta_graph, private)


def test_a_frozen_graph_does_not_offer_its_saver(tmp_path):
    (tmp_path / "graph.pb").write_bytes(impostor(WRITES["save"]).graph_def.SerializeToString())
    assert not tf.load(tmp_path / "graph.pb").outputs


def write_model(folder, meta_graph):
    meta_graph.meta_info_def.tags.append("serve")
    (folder / "saved_model.pb").write_bytes(messages.SavedModel(meta_graphs=[meta_graph]).SerializeToString())


def test_loading_writes_nothing(tmp_path):
    meta_graph = impostor(WRITES["save"])
    meta_graph.ClearField("saver_def")
    meta_graph.asset_file_def.add(filename="new", tensor_info={"name": "save/Const:0"})
    meta_graph.signature_def["__saved_model_init_op"].outputs["op"].name = "save/control_dependency"
    write_model(tmp_path, meta_graph)
    with denied():
        tf.saved_model.load(tmp_path)
    with tf.Graph().as_default(), v1.Session() as session, denied():
        v1.saved_model.load(session, ["serve"], tmp_path)


def test_a_signature_cannot_borrow_the_saver_that_loading_adds(private, tmp_path):
    with tf.Graph().as_default():
        v1.get_variable("a", initializer=np.int32(0))
        meta_graph = v1.train.export_meta_graph()
    meta_graph.signature_def["serving_default"].inputs["text"].name = "save/Const:0"
    write_model(tmp_path, meta_graph)
    WRITES["save"](f"{tmp_path}/variables/variables")
    with tf.Graph().as_default(), v1.Session() as session:
        v1.saved_model.load(session, ["serve"], tmp_path)
        with denied():
            session.run("save/control_dependency:0", {"save/Const:0": private})
