"""Servers on loopback for the tests of remote files. Import the fixtures `s3_server` and `s3` into a test module."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import pytest

from tensorlet import filesystem
from tests.absences import need, require

KEY, SECRET, BUCKET = "dummy-key", "dummy-secret", "models"

# No library may look for credentials, use a proxy or report home.
OFFLINE = {
    "AWS_ACCESS_KEY_ID": KEY,
    "AWS_SECRET_ACCESS_KEY": SECRET,
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "GCSFS_NO_TELEMETRY": "1",
    "NO_GCE_CHECK": "true",
    "NO_PROXY": "*",
    "no_proxy": "*",
}


@contextmanager
def offline(**more):
    with mock.patch.dict(os.environ, {**OFFLINE, **more}):
        for name in [name for name in os.environ if name.startswith("AWS_") and name not in {**OFFLINE, **more}]:
            del os.environ[name]
        yield


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def running(command, folder, ready):
    """Runs a server, and waits until `ready()` stops raising."""
    with open(Path(folder, "log"), "w+") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + 90
            while True:
                try:
                    ready()
                    break
                except Exception as error:
                    if process.poll() is not None or time.monotonic() > deadline:
                        log.seek(0)
                        raise RuntimeError(f"{command[0]} did not start:\n{log.read()[-3000:]}") from error
                    time.sleep(0.2)
            yield
        finally:
            process.kill()
            process.wait()


def weed():
    return os.environ.get("TENSORLET_TEST_WEED") or shutil.which("weed")


@contextmanager
def seaweed():
    """Runs SeaweedFS with the bucket BUCKET, and yields the URL of its S3 gateway."""
    import s3fs

    ports = iter(free_ports(8))
    options = {
        f"{part}.port{kind}": next(ports) for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    endpoint = f"http://127.0.0.1:{options['s3.port']}"
    with tempfile.TemporaryDirectory(prefix="seaweed-") as folder, ExitStack() as stack:
        user = {"name": "tests", "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
        Path(folder, "s3.json").write_text(
            json.dumps({"identities": [{**user, "actions": ["Admin", "Read", "Write"]}]})
        )
        options |= {
            "dir": folder, "ip": "127.0.0.1", "ip.bind": "127.0.0.1", "master.telemetry": "false",
            "master.volumeSizeLimitMB": 256, "master.peers": "none", "volume.max": 30, "volume.minFreeSpace": 0,
            "s3": "true", "s3.config": "s3.json", "s3.ip.bind": "127.0.0.1", "s3.port.iceberg": 0,
            "s3.localSocket": "s3.sock", "filer.localSocket": "filer.sock",
        }  # fmt: skip

        def ready():
            socket.create_connection(("127.0.0.1", options["s3.port"])).close()
            store = s3fs.S3FileSystem(endpoint_url=endpoint)
            store.makedirs(BUCKET, exist_ok=True)
            for _ in range(2):  # A new server holds its second write back for some 15 s.
                store.pipe_file(f"{BUCKET}/ready", b"yes")

        with offline(WEED_MASTER_VOLUME_GROWTH_COPY_1="1"):
            command = [weed(), "server", *(f"-{name}={value}" for name, value in options.items())]
            stack.enter_context(running(command, folder, ready))
        yield endpoint


@contextmanager
def configured(scheme, **options):
    with mock.patch.dict(filesystem.schemes._from_fsspec):
        filesystem.configure(scheme, **options)
        yield


@pytest.fixture(scope="session")
def s3_server(pytestconfig):
    """The endpoint's URL. One server serves every module that imports this."""
    need("SeaweedFS's `weed` on the PATH", bool(weed()))
    if not hasattr(pytestconfig, "s3_endpoint"):
        stack = ExitStack()
        pytestconfig.add_cleanup(stack.close)
        pytestconfig.s3_endpoint = stack.enter_context(seaweed())
        with offline(), configured("s3", endpoint_url=pytestconfig.s3_endpoint):
            pytestconfig.s3_files = filesystem.for_path("s3://")
    return pytestconfig.s3_endpoint


@pytest.fixture
def s3(s3_server, pytestconfig):
    """An unused `s3://` folder, which this process and its children can reach."""
    with (
        offline(AWS_ENDPOINT_URL=s3_server),
        mock.patch.dict(filesystem.schemes._from_fsspec, s3=pytestconfig.s3_files),
    ):
        yield f"s3://{BUCKET}/{uuid.uuid4().hex}"


@pytest.fixture(scope="session")
def gs_server(tmp_path_factory):
    require("gcp_storage_emulator")
    (port,) = free_ports(1)
    endpoint = f"http://127.0.0.1:{port}"
    script = (
        "from gcp_storage_emulator.server import create_server\n"
        f"create_server('127.0.0.1', {port}, in_memory=True, default_bucket='{BUCKET}').run()"
    )
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with running(
        [sys.executable, "-c", script],
        tmp_path_factory.mktemp("gs"),
        lambda: direct.open(f"{endpoint}/storage/v1/b/{BUCKET}", timeout=5).close(),
    ):
        yield endpoint


@pytest.fixture
def gs(gs_server):
    """An unused `gs://` folder, reached anonymously."""
    with offline(STORAGE_EMULATOR_HOST=gs_server), configured("gs", token="anon", endpoint_url=gs_server):
        yield f"gs://{BUCKET}/{uuid.uuid4().hex}"
