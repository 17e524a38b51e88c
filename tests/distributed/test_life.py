"""Connecting, updating, resetting, keeping alive and closing."""

import asyncio
import os
import subprocess
import sys
import time

import pytest
import trustme

import tensorlet as tf
from tests.absences import needs_fork
from tests.clusters import Cluster
from tests.distributed.helpers import ONE, ZERO, eventually, link, new_server, wait_for_group


def variable(device, value):
    with tf.device(device):
        return tf.Variable(value)


def test_update_adds_removes_and_replaces(dask, context):
    cluster = tf.distributed.connect(dask.client, jobs={"worker": 1})
    kept, context_id = variable(ZERO, 1), cluster.context_id
    cluster.update({"worker": 1, "ps": 1})
    removed = variable("/job:ps/task:0", 2)
    assert sorted(cluster.tasks.values()) == sorted(dask.workers) and int(kept + removed) == 3
    with new_server() as server:
        cluster.update({"worker": 1, "ps": [server.target]})
        replaced = variable("/job:ps/task:0", 3)
        assert int(kept + replaced) == 4
        cluster.update({"worker": 1})
    for gone in (removed, replaced):
        with pytest.raises(tf.errors.InvalidArgumentError, match="no longer valid"):
            gone.numpy()
    assert int(kept) == 1 and cluster.context_id == context_id != 0 and cluster.devices == context.list_devices()[2:]


def test_reset_and_close_invalidate_remote_state_only(cluster, context):
    local, old, context_id = tf.Variable(1), variable(ONE, 2), cluster.context_id
    cluster.reset()
    with pytest.raises(tf.errors.InvalidArgumentError, match="reset"):
        old.assign(3)
    new = variable(ONE, 4)
    assert int(local + new) == 5 and cluster.context_id not in (0, context_id)
    cluster.close()
    with pytest.raises(tf.errors.InvalidArgumentError, match="closed"):
        new.numpy()
    with pytest.raises(tf.errors.FailedPreconditionError):
        cluster.update()
    assert int(local) == 1 and cluster.context_id == 0 and len(context.list_devices()) == 2


def test_close_raises_an_error_that_nobody_has_seen(cluster, context):
    variable(ONE, [1, 2]).assign_add([1, 2, 3])
    with pytest.raises(tf.errors.InvalidArgumentError, match="shape"):
        cluster.close()
    assert len(context.list_devices()) == 2


def test_an_exception_closes_without_waiting(context):
    with new_server() as server:
        with (
            pytest.raises(ZeroDivisionError),
            tf.distributed.connect(jobs={"worker": [server.target]}),
            tf.device(ZERO),
        ):
            wait_for_group()
            raise ZeroDivisionError
        assert not server._service._sessions


def test_ctrl_c_stops_what_is_pending_and_keeps_the_state(cluster, monkeypatch):
    def interrupted(answer):
        raise KeyboardInterrupt

    v = variable(ZERO, 1)
    link(cluster).wait()
    with tf.device(ZERO):
        never = wait_for_group()
        v.assign(2)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("tensorlet.distributed._link.finish", interrupted)
        never.numpy()
    assert int(v) == 1


def test_two_clients_share_workers_and_nothing_else(dask, cluster):
    def named():
        with tf.device(ZERO):
            return tf.raw_ops.VarHandleOp(dtype=tf.int32, shape=[], shared_name="v")

    tf.raw_ops.AssignVariableOp(resource=named(), value=[1, 2])
    with tf.devices.Context().as_default(), tf.distributed.connect(dask.address):
        assert not tf.raw_ops.VarIsInitializedOp(resource=named())
    assert tf.raw_ops.ReadVariableOp(resource=named(), dtype=tf.int32).shape == (2,)


def test_pings_keep_a_context_and_silence_collects_it(context):
    with new_server() as server:
        cluster = tf.distributed.connect(jobs={"worker": [server.target]}, keep_alive_secs=2)
        v = variable(ZERO, 1)
        time.sleep(5)
        assert int(v) == 1
        cluster._peers.loop.call_soon_threadsafe(cluster._beat, link(cluster), 0)
        eventually(lambda: not server._service._sessions)
        assert cluster.ping(ZERO)
        with pytest.raises(tf.errors.UnavailableError, match="keep_alive_secs"):
            v.numpy()
        cluster.update(keep_alive_secs=0)
        assert int(variable(ZERO, 2)) == 2 and not server._service._collectors
        cluster.close()
        assert not server._service._sessions


def test_ping(cluster):
    assert cluster.ping(ONE, timeout_ms=30_000) and cluster.ping(cluster.devices[0])
    for name in ("/job:worker/task:2", "/job:worker", "nonsense"):
        with pytest.raises(tf.errors.InvalidArgumentError):
            cluster.ping(name)


@pytest.mark.parametrize(
    ("jobs", "cause"),
    [({"a b": 1}, "cannot be named"), ({"a": -1}, "-1 tasks"), ({"a": ["x"]}, "host:port"), ({"localhost": 1}, "this")],
)
def test_a_bad_update_changes_nothing(cluster, jobs, cause):
    v = variable(ONE, 1)
    with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
        cluster.update(jobs)
    assert int(v) == 1


def test_bad_connections(dask, context):
    with pytest.raises(tf.errors.UnavailableError, match="3 free worker"):
        tf.distributed.connect(dask.address, jobs={"worker": 3}, timeout_secs=2)
    with pytest.raises(tf.errors.InvalidArgumentError, match="scheduler, not a worker"):
        tf.distributed.connect(jobs={"worker": [dask.address]})
    with pytest.raises(tf.errors.InvalidArgumentError, match="Without a scheduler"):
        tf.distributed.connect(jobs={"worker": 1})
    with pytest.raises(TypeError, match="Dask client"):
        tf.distributed.connect(3)
    assert len(context.list_devices()) == 2


@needs_fork
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_is_refused(cluster):
    v = variable(ZERO, 1)
    if not (child := os.fork()):
        try:
            v.numpy()
        except tf.errors.FailedPreconditionError:
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0 and int(v) == 1


def test_tls(context, tmp_path):
    from distributed import Security

    def identity(name):
        authority, (ca, cert, key) = trustme.CA(), (str(tmp_path / f"{name}.{kind}") for kind in ("ca", "cert", "key"))
        issued = authority.issue_cert("127.0.0.1")
        for pem, file in [(authority.cert_pem, ca), (issued.cert_chain_pems[0], cert), (issued.private_key_pem, key)]:
            pem.write_to_path(file)
        roles = {f"tls_{r}_{kind}": f for r in ("client", "worker") for kind, f in [("cert", cert), ("key", key)]}
        return (ca, cert, key), Security(tls_ca_file=ca, require_encryption=True, **roles)

    (files, security), (_, stranger) = identity("cluster"), identity("other")
    with (
        Cluster(workers=1, tls=files) as dask,
        tf.distributed.Server({"ps": ["127.0.0.1:0"]}, security=security) as server,
        tf.distributed.connect(dask.client, jobs={"worker": 1, "ps": [server.target]}) as cluster,
    ):
        assert all(address.startswith("tls://") for address in cluster.tasks.values())
        there_and_back = tf.devices.copy(tf.devices.copy(variable(ZERO, 7), "/job:ps/task:0"), ZERO)
        assert int(there_and_back) == 7
        with pytest.raises(tf.errors.UnavailableError, match=r"(?i)certificate"):
            tf.distributed.connect(dask.address, security=stranger, timeout_secs=2)
        assert int(there_and_back) == 7


def test_dask_is_imported_late_and_a_process_may_exit_without_closing(dask):
    code = f"""
import sys, tensorlet as tf
tf.distributed
assert "dask" not in sys.modules
cluster = tf.distributed.connect({dask.address!r}, jobs={{"worker": 2}})
with tf.device({ONE!r}):
    v = tf.Variable([1.0, 2.0])
print((v * v + 1).numpy())
"""
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout, done.stderr) == (0, "[2. 5.]\n", "")


def test_dask_sees_that_a_worker_is_in_use(dask, context):
    def seen():
        """The workers that `adapt()` would retire, and whether `idle_timeout` is counting."""
        return dask.client.run_on_scheduler(
            lambda dask_scheduler: (
                set(dask_scheduler.workers_to_close(target=0)),
                bool(dask_scheduler.check_idle() or dask_scheduler.check_idle()),
            )
        )

    everyone = set(dask.workers)
    eventually(lambda: seen() == (everyone, True))
    with tf.distributed.connect(dask.address, jobs={"worker": 1}) as cluster:
        (used,) = cluster.tasks.values()
        eventually(lambda: seen() == (everyone - {used}, False))
        assert dask.client.submit(abs, -1, workers=[used], pure=False).result(60) == 1  # its one thread is free
        assert seen() == (everyone - {used}, False)
    eventually(lambda: seen() == (everyone, True))
    eventually(lambda: not dask.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))


def test_a_slow_connection_succeeds(context, monkeypatch):
    from distributed.comm.tcp import TCPConnector

    connect = TCPConnector.connect

    async def slowly(*arguments, **options):
        await asyncio.sleep(1.3)
        return await connect(*arguments, **options)

    monkeypatch.setattr(TCPConnector, "connect", slowly)
    with new_server() as server, tf.distributed.connect(jobs={"worker": [server.target]}), tf.device(ZERO):
        assert float(tf.constant(2.0) + 1) == 3
