"""What the C tests of the unified API cannot see: which back end runs a traced function."""

import numpy as np
import pytest

from tensorlet.compiler.stablehlo import pjrt
from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.shapes import TensorShape
from tensorlet.objects.v1.traces import Trace
from tensorlet.runtime.devices.context import Context
from tensorlet.runtime.devices.op_builder import OpBuilder


@pytest.mark.parametrize("engine", ["graphdef", "mlir"])
def test_only_mlir_goes_through_stablehlo(engine, monkeypatch):
    modules, compile_module = [], pjrt.XlaDevice.compile

    def spy(device, module, *arguments, **options):
        modules.append(module)
        return compile_module(device, module, *arguments, **options)

    monkeypatch.setattr(pjrt.XlaDevice, "compile", spy)
    trace, context = Trace("f", engine), Context()
    x = trace.add_parameter(dtypes.float32, TensorShape(None))
    context.definitions.add(trace.finish(trace.add_op("Mul", [x, x], {}, None))[0])
    op, value = OpBuilder(context, "f"), np.arange(77, dtype=np.float32).reshape(7, 11, 1)
    op.add_input(as_tensor(value))
    np.testing.assert_array_equal(op.execute(1)[0], value * value)
    assert ["stablehlo.multiply" in str(module) for module in modules] == ([True] if engine == "mlir" else [])
