"""ServerDefs, servers without a scheduler, and the statuses that the C library passes on."""

import socket
import threading

import pytest

import tensorlet as tf
from tensorlet.distributed import contexts
from tensorlet.runtime.devices.context import table_of
from tests.distributed.helpers import new_server

TASK = "/job:localhost/replica:0/task:{}".format


@pytest.fixture
def silent():
    """An address that this test holds, and at which nothing listens."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound.getsockname()[1]}"


def server_def(*addresses, index=0, job="localhost", **fields):
    cluster = tf.train.ClusterSpec({job: [address.removeprefix("grpc://") for address in addresses]}).as_cluster_def()
    fields = {"job_name": job, "task_index": index, "protocol": "grpc", **fields}
    return tf.train.ServerDef(cluster=cluster, **fields).SerializeToString()


def test_a_context_is_set_and_updated_from_server_defs(context, silent, monkeypatch):
    monkeypatch.setenv("GRPC_FAIL_FAST", "true")
    assert contexts.context_id(context) == 0
    with pytest.raises(tf.errors.InvalidArgumentError):
        contexts.check_alive(context, TASK(1))
    with pytest.raises(tf.errors.InvalidArgumentError):
        contexts.update_server_def(context, 0, server_def(silent))
    with new_server() as first, new_server() as second:
        contexts.set_server_def(context, 0, server_def(silent, first.target))
        context_id = contexts.context_id(context)
        with tf.device(TASK(1)):
            v = tf.Variable(1)
        for change in (contexts.update_server_def, contexts.set_server_def):
            with pytest.raises(tf.errors.InvalidArgumentError):
                change(context, 0, b"\xff\xff")
            with pytest.raises(tf.errors.UnavailableError, match="task:2"):
                change(context, 0, server_def(silent, first.target, silent))
        contexts.update_server_def(context, 0, server_def(silent, first.target, second.target))
        with tf.device(TASK(2)):
            assert int(v + 1) == 2 and contexts.context_id(context) == context_id != 0
        assert len(first._service._sessions) == 1
        assert contexts.check_alive(context, TASK(0)) and contexts.check_alive(context, TASK(2))
        with pytest.raises(tf.errors.InvalidArgumentError):
            contexts.check_alive(context, TASK(3))
        second.close()
        assert not contexts.check_alive(context, TASK(2))
        assert [state and state.error_code for state in table_of(context).cluster.task_states().values()] == [None, 14]
        contexts.set_server_def(context, 0, server_def(silent, first.target))
        assert contexts.context_id(context) not in (0, context_id)
        with pytest.raises(tf.errors.InvalidArgumentError):
            v.numpy()
        context.close()
        assert not first._service._sessions


def test_a_server_that_is_replaced_at_its_address_starts_afresh(context, silent):
    with new_server() as server:
        cluster = tf.distributed.connect(server_def(silent, server.target, job="worker"))
        with tf.device("/job:worker/task:0"):
            own = tf.Variable(1)
        with tf.device("/job:worker/task:1"):
            old = tf.Variable(2)
        assert int(own + old) == 3
    with tf.distributed.Server(server_def(silent, server.target, job="worker", index=1)):
        assert cluster.ping("/job:worker/task:1")
        cluster.update()
        with tf.device("/job:worker/task:1"):
            assert int(own + 2) == 3
        with pytest.raises(tf.errors.UnavailableError):
            old.numpy()
        cluster.close()


def test_a_server_binds_its_address_only_and_serves_once_started(context):
    import psutil

    def listening():
        return {each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"}

    before = listening()
    with contexts.new_server(server_def("127.0.0.1:0")) as server:
        assert [f"grpc://{ip}:{port}" for ip, port in listening() - before] == [server.target]
        with pytest.raises(tf.errors.UnknownError, match="Could not start"):
            contexts.new_server(server_def(server.target))
        with pytest.raises(tf.errors.UnavailableError):
            tf.distributed.connect(jobs={"worker": [server.target]}, timeout_secs=0.3)
        threading.Timer(0.3, server.start).start()
        tf.distributed.connect(tf.train.ClusterSpec({"worker": [server.target]})).close()
        with pytest.raises(tf.errors.UnimplementedError):
            contexts.stop_server(server)
        threading.Timer(0.1, server.close).start()
        server.join()
    assert listening() <= before
    with pytest.raises(tf.errors.FailedPreconditionError):
        server.start()


@pytest.mark.parametrize(
    ("given", "error"),
    [
        (b"\xff\xff", tf.errors.InvalidArgumentError),
        (b"", tf.errors.InvalidArgumentError),
        (server_def(":0"), tf.errors.InvalidArgumentError),
        (server_def("127.0.0.1:70000"), tf.errors.InvalidArgumentError),
        (server_def("127.0.0.1:0", index=1), tf.errors.InvalidArgumentError),
        (server_def("127.0.0.1:0", protocol="pigeon"), tf.errors.NotFoundError),
    ],
)
def test_bad_server_defs(context, given, error):
    with pytest.raises(error):
        contexts.new_server(given)
    with pytest.raises(error):
        contexts.set_server_def(context, 0, given)


def test_cluster_specs_and_server_defs_are_tensorflows():
    import tensorflow

    def observed(train):
        spec = train.ClusterSpec({"worker": {2: "a:1", 0: "b:2"}, "ps": ["c:3"], "none": []})
        facts = [spec.as_dict(), spec.jobs, spec.job_tasks("worker"), spec.task_indices("worker"), spec.num_tasks("ps")]
        facts += [repr(spec), bool(train.ClusterSpec({})), spec == train.ClusterSpec(spec.as_cluster_def())]
        for bad in (lambda: spec.num_tasks("x"), lambda: spec.task_address("worker", 1), lambda: train.ClusterSpec(3)):
            with pytest.raises((ValueError, TypeError)) as raised:
                bad()
            facts.append(raised.type)
        filters = {"jobs": [{"name": "ps", "tasks": {0: {"device_filters": ["/job:ps"]}}}]}
        fields = {"job_name": "ps", "replica": 1, "task_index": 2, "port": 3, "cluster_device_filters": filters}
        return facts, train.ServerDef(cluster=spec.as_cluster_def(), **fields).SerializeToString(deterministic=True)

    assert observed(tf.train) == observed(tensorflow.train)
