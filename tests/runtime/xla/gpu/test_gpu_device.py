"""Finding GPUs, and what other parts of the device layer and the command line do with them."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import tensorlet as tf
from tensorlet.cli.commands import app
from tensorlet.core import dlpack
from tensorlet.runtime.devices import gpu, gpu_discovery, platforms
from tensorlet.runtime.devices.context import from_gpu_dlpack
from tests.absences import require

ROOT = Path(__file__).parents[4]
GPU = "/job:localhost/replica:0/task:0/device:GPU:"
DIGITS = [str(ROOT / "examples/digits/model"), "--input", f"x={ROOT / 'examples/digits/sample.npy'}", "--json"]


def python(code, simulated):
    environment = {**os.environ, "TENSORLET_SIMULATED_GPUS": simulated}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, cwd=ROOT, env=environment, check=True, capture_output=True, text=True, timeout=300)


@pytest.fixture
def no_extra(monkeypatch):
    monkeypatch.delenv("TENSORLET_SIMULATED_GPUS", raising=False)
    monkeypatch.setattr(gpu_discovery, "find_spec", lambda name: None)
    with tf.devices.Context().as_default():
        yield


def test_jax_is_not_imported_until_a_gpu_is_wanted():
    require("jax")
    require("llvmlite")
    code = """
import sys, tensorlet as tf
with tf.device("CPU:0"), tf.experimental.async_scope():
    tf.function(tf.square)(tf.constant(2.0))
print("jax" in sys.modules, tf.config.list_physical_devices("GPU"))
"""
    done = python(code, simulated="1")
    assert (done.stdout, done.stderr) == (
        "False [PhysicalDevice(name='/physical_device:GPU:0', device_type='GPU')]\n",
        "",
    )


def test_without_the_extra_there_are_none_and_errors_name_it(no_extra):
    assert tf.config.list_physical_devices("GPU") == []
    install = r"CPU:0\]\. .*pip install 'jax\[cuda13\]"
    with tf.device("GPU:0"):
        assert (tf.constant(1.0) + 1).device.endswith("CPU:0")
        tf.config.set_soft_device_placement(False)
        with pytest.raises(tf.errors.InvalidArgumentError, match=install):
            tf.constant(1.0) + 1
    result = CliRunner().invoke(app, ["run", *DIGITS, "--device", "GPU:0"])
    assert result.exit_code == 2 and re.search(install, json.loads(result.stdout)["error"]["message"])


def test_a_plugin_may_take_the_type_if_xla_has_no_gpu(no_extra, monkeypatch):
    monkeypatch.setitem(platforms.PLATFORMS, "GPU", platforms.PLATFORMS["GPU"])
    assert tf.config.list_logical_devices("GPU") == []
    platforms.add_platform(platforms.Platform("GPU", lambda: 1, lambda index: gpu.Device()))
    assert [device.name for device in tf.config.list_logical_devices("GPU")] == ["/device:GPU:0"]


def test_a_bad_switch_is_named(monkeypatch):
    monkeypatch.setenv("TENSORLET_SIMULATED_GPUS", "two")
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"TENSORLET_SIMULATED_GPUS must be .* not 'two'"):
        tf.config.list_physical_devices("GPU")


def test_visible_devices(two_gpus, context, monkeypatch):
    monkeypatch.setattr(platforms.PLATFORMS["GPU"], "hidden", set())
    second, backend = tf.config.list_physical_devices("GPU")[1], context.find_device("GPU:1").backend
    tf.config.set_visible_devices(second, "GPU")
    assert tf.config.get_visible_devices("GPU") == [second] and context.find_device("GPU:0").backend is backend
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"Unknown device 'GPU:1'.*device:GPU:0\]\.$"):
        context.find_device("GPU:1")


def test_memory_is_taken_as_needed_and_given_back(context):
    def info():
        context.wait()
        return tf.config.experimental.get_memory_info("GPU:0")

    first = tf.config.list_physical_devices("GPU")[0]
    tf.config.experimental.set_memory_growth(first, True)
    assert tf.config.experimental.get_device_details(first)["device_name"]
    before, size = info()["current"], 1 << 24
    with tf.device("GPU:0"):
        variable = tf.Variable(tf.zeros([size // 4]))
        for _ in range(4):
            variable.assign_add(variable)
    assert size / 2 < info()["current"] - before < 1.5 * size
    del variable
    assert info()["current"] - before < size / 2 < info()["peak"]
    with pytest.raises(ValueError, match="Unknown device"):
        tf.config.experimental.get_memory_info("GPU:99")


def test_async(context):
    with tf.device("GPU:0"):
        with tf.experimental.async_scope():
            variable = tf.Variable([1.0, 2.0])
            variable.assign_add([1.0, 1.0])
            y = variable * 2
        assert (y.device, y.numpy().tolist()) == (GPU + "0", [4, 6])
        with pytest.raises(tf.errors.InvalidArgumentError, match="GatherV2"), tf.experimental.async_scope():
            tf.gather(y, [7])


def test_a_copy_between_gpus_does_not_pass_the_host(two_gpus, crossing):
    with tf.device("GPU:0"):
        x = tf.range(1000.0, dtype=tf.float64) * 2
    with crossing() as moved, tf.device("GPU:1"):
        y = x + 1
    assert (moved.down, y.device) == (0, GPU + "1")
    np.testing.assert_array_equal(y.numpy(), np.arange(1000.0) * 2 + 1, strict=True)


def test_the_parallel_device(two_gpus):
    parallel = tf.devices.ParallelDevice(["GPU:0", "GPU:1"])
    with parallel:
        variable = tf.Variable(1.0)
        variable.assign_add(parallel.pack([1.0, 2.0]))

        @tf.function
        def step():
            with tf.GradientTape() as tape:
                loss = variable * variable
            variable.assign_sub(parallel.all_reduce(tape.gradient(loss, variable), "mean"))

        step()
        sent = parallel.broadcast(variable * 1, 1)
        value = variable.read_value()
    assert [(x.device, float(x)) for x in parallel.unpack(value)] == [(GPU + "0", -3), (GPU + "1", -2)]
    assert [float(x) for x in parallel.unpack(sent)] == [-2, -2]


@pytest.mark.parametrize("as_capsule", [False, True])
def test_dlpack_shares_gpu_memory_both_ways(as_capsule, crossing, monkeypatch):
    with tf.device("GPU:0"):
        x = tf.range(1000, dtype=tf.int64) * 2**40
    monkeypatch.setitem(dlpack.importers, x.__dlpack_device__()[0], from_gpu_dlpack)  # a simulated GPU says "CPU"
    with crossing() as moved:
        back = tf.experimental.dlpack.from_dlpack(tf.experimental.dlpack.to_dlpack(x) if as_capsule else x)
    assert (moved.up, moved.down, back.device) == (0, 0, GPU + "0")
    assert back.payload.buffer.unsafe_buffer_pointer() == x.payload.buffer.unsafe_buffer_pointer()
    del x
    np.testing.assert_array_equal((back + back).numpy(), np.arange(1000) * 2**41, strict=True)


def test_dlpack_shares_nothing_with_a_variable(context):
    def address(resident):
        return resident.buffer.unsafe_buffer_pointer()

    with tf.device("GPU:0"):
        v = tf.Variable(tf.range(1000.0))
        with tf.GradientTape():
            x = v.read_value()
        tf.experimental.dlpack.to_dlpack(x)
        assert address(x.payload) != address(v.read_value().payload)
        for assign in (v.assign, tf.function(v.assign)):
            assign(x)
            assert address(x.payload) != address(v.read_value().payload)
    assert v.numpy().tolist() == x.numpy().tolist() == [*range(1000)]


def test_dlpack_refuses_a_handle(context):
    with tf.device("GPU:0"), pytest.raises(tf.errors.InvalidArgumentError, match="cannot be exported"):
        tf.experimental.dlpack.to_dlpack(tf.Variable(1.0).handle)


def test_a_session_made_in_the_scope_runs_there(crossing):
    v1 = tf.compat.v1
    with v1.Graph().as_default() as graph:
        variable = tf.Variable(np.ones(1024, np.float32))
        step, start = tf.reduce_sum(variable.assign_add(variable)), v1.global_variables_initializer()
    with tf.device("GPU:0"):
        session = v1.Session(graph=graph)
    session.run(start)
    with crossing() as moved:
        assert [session.run(step) for _ in range(3)] == [2048, 4096, 8192]
    assert (moved.up, moved.down) == (4096, 12)


def test_the_command_line(crossing):
    require("llvmlite")  # for the answers on the CPU

    def command(name, *options):
        return json.loads(CliRunner().invoke(app, [name, *DIGITS, *options]).stdout)

    with crossing() as moved:
        got = command("run", "--device", "GPU:0")["outputs"]
    assert moved.up and moved.down
    for name, want in command("run")["outputs"].items():
        np.testing.assert_allclose(got[name]["values"], want["values"], rtol=1e-4, atol=1e-5)
    assert all(step["xla"] for step in command("explain", "--device", "gpu:0")["steps"])
    assert command("bench", "--device", "/device:GPU:0", "--runs", "2")["runs"] == 2
    assert GPU + "0" in command("run", "--device", "GPU:99")["error"]["message"]
