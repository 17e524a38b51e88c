"""Prints as JSON what the library named on the command line does with devices. It changes the process's settings."""

import importlib
import json
import sys
import warnings


def observe(tf):
    seen = {}

    def note(name, action, *scopes):
        try:
            if scopes:
                with tf.device(scopes[0]):
                    return note(name, action, *scopes[1:])
            result = action()
            seen[name] = [result.device, result.numpy().tolist()] if hasattr(result, "numpy") else repr(result)
        except Exception as error:
            seen[name] = type(error).__name__

    (cpu,) = tf.config.list_physical_devices("CPU")
    note("undivided", lambda: (cpu, tf.config.get_logical_device_configuration(cpu)))
    limited = [tf.config.LogicalDeviceConfiguration(memory_limit=5)]
    note("memory limit", lambda: tf.config.set_logical_device_configuration(cpu, limited))
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 3)
    note("logical", lambda: tf.config.list_logical_devices("CPU"))
    note("visible", lambda: tf.config.get_visible_devices("CPU"))
    note("defaults", lambda: (tf.config.get_soft_device_placement(), tf.config.experimental.get_device_policy()))
    for name in ["cpu:1", "/job:a/task:2", "/device:GPU:*", "/job:w/replica:1/task:0/gpu:3", "", "junk", "cpu:0/gpu:0"]:
        note(f"parse {name}", lambda name=name: tf.DeviceSpec.from_string(name).to_string())
    outer, inner = tf.DeviceSpec(job="ps", device_type="GPU", device_index=1), tf.DeviceSpec(task=3, device_type="cpu")
    note("merge", lambda: outer.make_merged_spec(inner).replace(replica=2).to_string())

    x = tf.constant([1.0, 2.0])
    with tf.device("CPU:1"):
        y, v = tf.constant([3.0, 4.0]), tf.Variable([5.0, 6.0])
    double = tf.function(lambda a: a * 2, autograph=False)
    actions = {
        "constant": lambda: tf.constant(2.0, shape=[2]),
        "conversion": lambda: tf.convert_to_tensor(x),
        "op": lambda: y + y,
        "scalar": lambda: y * 2.5,
        "identity": lambda: tf.identity(y),
        "resource": lambda: tf.raw_ops.ReadVariableOp(resource=v.handle, dtype=v.dtype),
        "function": lambda: double(y),
    }
    for policy in ["warn", "explicit", "silent_for_int32", None]:
        tf.config.experimental.set_device_policy(policy)
        for name, action in actions.items():
            for scopes in [(), ("CPU:1",), ("/device:CPU:2",), ("CPU:1", None), ("CPU:1", ""), ("CPU:1", "CPU")]:
                note(f"{name} in {scopes} under {policy}", action, *scopes)
    note("bad policy", lambda: tf.config.experimental.set_device_policy("loud"))
    for soft in (False, True):
        tf.config.set_soft_device_placement(soft)
        for name in ["TPU:0", "CPU:7", "/job:other", "/device:FOO:0", "junk", 3, len, tf.DeviceSpec(device_index=1)]:
            label = name.to_string() if isinstance(name, tf.DeviceSpec) else name
            note(f"op on {label!r}, soft {soft}", lambda: x + x, name)

    def failing():
        return tf.raw_ops.CheckNumerics(tensor=infinite, message="")

    infinite = x / 0.0
    note("failure in an async scope", lambda: tf.experimental.async_scope()(failing)())
    tf.config.experimental.set_synchronous_execution(False)
    failed = failing()
    note("async", lambda: (tf.config.experimental.get_synchronous_execution(), failed.dtype))
    note("failed", lambda: failed.numpy())
    note("after a failure", lambda: (x + x).numpy())
    tf.experimental.async_clear_error()
    note("after clearing", lambda: x + x)
    note("still failed", lambda: failed.numpy())
    tf.config.experimental.set_synchronous_execution(True)
    capsule = tf.experimental.dlpack.to_dlpack(x)
    note("capsule", lambda: tf.experimental.dlpack.from_dlpack(capsule))
    note("used capsule", lambda: tf.experimental.dlpack.from_dlpack(capsule))
    return seen


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(observe(importlib.import_module(sys.argv[1]))))
