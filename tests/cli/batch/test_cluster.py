"""Jobs on real scheduler and worker processes, some of which are killed."""

import json
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow.parquet as pq
import pytest
import trustme

from tensorlet.base import settings
from tests.absences import needs_posix
from tests.cli.batch.test_formats import Y, write
from tests.clusters import Cluster

ROWS, SHARDS = 1_000_000, 50


@pytest.fixture(scope="module")
def cluster():
    with Cluster(workers=2) as started:
        yield started


@pytest.fixture(scope="module")
def million(tmp_path_factory):
    """Half in a .npy file and half in a CSV file, which are divided in different ways. Row `id` scores `id`."""
    folder, ids = tmp_path_factory.mktemp("million"), np.arange(ROWS // 2)
    table = np.zeros(len(ids), [("id", "S7"), ("x", "f4", 3)])
    table["id"], table["x"] = ids, np.stack([ids % 10, ids // 10 % 10, ids // 100], axis=1)
    np.save(folder / "a.npy", table)
    lines = (f"{key},{key % 10},{key // 10 % 10},{key // 100}\n" for key in range(ROWS // 2, ROWS))
    (folder / "b.csv").write_text("id,x0,x1,x2\n" + "".join(lines))
    return folder


@contextmanager
def client(model, inputs, output, cluster):
    options = ["--key=id", "--format=parquet", f"--shard-rows={ROWS // SHARDS}", "--batch-size=2000", "--json"]
    command = [sys.executable, "-m", "tensorlet", "predict", model, inputs, "-o", output, *options]
    with subprocess.Popen([*command, "--scheduler", cluster.address], stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def shards(output):
    return len(list(output.glob("part-*")))


def wait_until(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.002)


def finish(process, output):
    report = json.loads(process.communicate(timeout=300)[0])
    assert process.returncode == 0, report
    table = pq.read_table(output)
    np.testing.assert_array_equal(table["id"].cast("int64"), np.arange(ROWS))
    np.testing.assert_array_equal(table["y"], np.arange(ROWS))
    return report


@needs_posix
def test_a_million_rows_come_once_each_though_a_worker_is_killed(model, million, cluster, tmp_path):
    with client(model, million, tmp_path, cluster) as process:
        wait_until(lambda: shards(tmp_path) >= 10, process)
        victim = next(iter(cluster.workers))
        cluster.workers[victim].send_signal(signal.SIGSTOP)  # So it certainly dies holding a task.
        wait_until(lambda: cluster.client.processing()[victim], process)
        assert sum(map(len, cluster.client.processing().values())) <= 4
        cluster.kill_worker(victim)
        assert shards(tmp_path) < SHARDS
        cluster.add_worker()
        report = finish(process, tmp_path)
    assert (report["rows"], report["shards"]) == (ROWS, SHARDS)


def test_a_million_rows_come_once_each_though_the_client_is_killed(model, million, cluster, tmp_path):
    with client(model, million, tmp_path, cluster) as process:
        wait_until(lambda: shards(tmp_path) >= 10, process)
    assert not (tmp_path / "_SUCCESS").exists()
    with client(model, million, tmp_path, cluster) as process:
        report = finish(process, tmp_path)
    assert 10 <= report["kept_shards"] < SHARDS and report["kept_shards"] + report["shards"] == SHARDS


def test_workers_name_bad_rows_and_keep_the_model(predict, cluster):
    def loaded_models():  # It is sent by value, so the workers do not import this module and TensorFlow.
        from tensorlet.cli.batch import tasks

        return [id(model) for _, model in tasks._loaded]

    write("a.tfrecord"), write("b.parquet")
    Path("c.jsonl").write_text('{"x": [1, 2, 3]}\n{"x": [1]}\n')
    arguments = "a.tfrecord", "b.parquet", "c.jsonl", "--shard-rows", 4, "--scheduler", cluster.address
    with mock.patch.dict(vars(settings), precision="float32"):
        predict(*arguments, "--precision", "bfloat16", output="narrow").refused("TENSORLET_PRECISION=bfloat16")
    predict(*arguments).refused("c.jsonl, row 2 (line 2)")
    loaded = cluster.client.run(loaded_models)
    done = predict(*arguments, "--on-error", "reject")
    assert done.column("y") == [*Y, *Y, 321] and [reject["row"] for reject in done.rejects] == [2]
    for worker, models in cluster.client.run(loaded_models).items():
        assert len(models) <= 1 and loaded[worker] in (models, [])
    assert any(loaded.values())
    kept = predict(*arguments, "--on-error", "reject", "--keep", "id", "--fill", 0, output="kept")
    assert kept.column("id") == [*range(100, 123), *range(100, 123), None]


def test_a_folder_that_workers_cannot_see_is_refused(cli, model, cluster, tmp_path):
    write("a.npy")
    done = cli("predict", model, "a.npy", "-o", f"ram://{tmp_path.name}", "--scheduler", cluster.address)
    done.refused("a worker does not share it")


def test_a_job_ends_when_its_scheduler_dies(model, million, tmp_path):
    with Cluster(workers=1) as doomed, client(model, million, tmp_path, doomed) as process:
        wait_until(lambda: shards(tmp_path), process)
        doomed.scheduler.kill()
        error = json.loads(process.communicate(timeout=300)[0])["error"]
    assert error["type"] == "UnavailableError" and "run the command again" in error["message"]


def test_tls_and_a_cluster_that_is_empty_or_gone(predict, tmp_path):
    write("a.npy")
    authority, files = trustme.CA(), [tmp_path / name for name in ("ca.pem", "cert.pem", "key.pem")]
    certificate = authority.issue_cert("127.0.0.1")
    for pem, file in zip([authority.cert_pem, certificate.cert_chain_pems[0], certificate.private_key_pem], files):
        pem.write_to_path(file)
    with Cluster(workers=0, tls=files) as secure:
        tls = ["--tls-ca-file", files[0], "--tls-cert", files[1], "--tls-key", files[2]]
        arguments = "a.npy", "--scheduler", secure.address.removeprefix("tls://"), *tls
        predict("a.npy", "--scheduler", secure.address, "--timeout", 1).refused("Cannot connect")
        predict(*arguments, "--timeout", 3).refused("no worker for 3 s")
        secure.add_worker()
        assert predict(*arguments).column("y") == Y
    predict(*arguments, "--timeout", 0.5).refused("Cannot connect to the scheduler")
