"""Compiles a serialized StableHLO module, as JAX exports it, for given input shapes.

The module is untrusted. It may compute and nothing else: what reaches the host, another device or native code by name
is refused.
"""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tensorlet.base import errors
from tensorlet.base.locks import planning
from tensorlet.compiler.stablehlo import pjrt
from tensorlet.compiler.stablehlo.probing import refuse_if_damaged
from tensorlet.compiler.stablehlo.text import dense, tensor
from tensorlet.core.arrays import invalid
from tensorlet.core.signatures import as_bytes

pjrt.require_jax()

from jax.interpreters.mlir import make_ir_context  # noqa: E402
from jaxlib import _jax  # noqa: E402
from jaxlib.mlir import ir  # noqa: E402
from jaxlib.mlir.dialects import func, stablehlo  # noqa: E402

_DIALECTS = ("stablehlo.", "chlo.", "func.func", "func.call", "func.return", "sdy.mesh")
_REFUSED = frozenset(
    f"stablehlo.{name}"
    for name in (
        "infeed", "outfeed", "send", "recv", "all_gather", "all_reduce", "all_to_all", "collective_broadcast",
        "collective_permute", "cross-replica-sum", "reduce_scatter", "async_start", "async_done", "set_dimension_size",
    )
)  # fmt: skip
_PURE_CALLS = frozenset({"mhlo.topk", "mhlo.erf", "mhlo.tan", "ApproxTopK"})
"""Custom calls that only spell an ordinary operation, which XLA checks as such."""
_LAYOUT_HINTS = ("sdy.sharding_constraint", "sdy.reshard", "Sharding")
_NAMING_CALLEES = ("callee", "decomposition", "called_computations")
MAX_CALL_DEPTH = 100
_TOKEN = "!stablehlo.token"


class ModuleCall(NamedTuple):
    """A serialized module, and all else that its executable depends on."""

    module: str
    """The bytes, in the form that string attrs have."""
    platforms: tuple[str, ...]
    check_platform: bool
    check_shapes: bool
    arguments: tuple[tuple[tuple[int, ...], np.dtype], ...]


def compile_call(call: ModuleCall) -> pjrt.LoadedModule:
    device = pjrt.device()
    if call.platforms and call.check_platform and device.platform not in call.platforms:
        message = f"The current platform {device.platform} is not among the platforms required by the module"
        raise errors.NotFoundError(None, None, f"{message}: [{', '.join(call.platforms)}]")
    index = call.platforms.index(device.platform) if device.platform in call.platforms else 0
    serialized = as_bytes(call.module)
    refuse_if_damaged(serialized)
    with planning, make_ir_context() as context, ir.Location.unknown():
        try:
            module = _jax.mlir.deserialize_portable_artifact(serialized, context)
            plain = _specialised(module, call, index if len(call.platforms) > 1 else None)
        except (RuntimeError, ValueError, ir.MLIRError) as error:  # its text may quote the whole module
            raise invalid(f"Cannot use the module: {str(error)[:2000]}") from None
    return device.compile(plain, exact=False)


def _specialised(module: Any, call: ModuleCall, platform_index: int | None) -> bytes:
    """The module with static shapes, for one platform and one device."""
    module.operation.verify()
    _refuse_deep_calls(module)
    _drop_layout_hints(module)
    _replace_main(module, call, platform_index)
    module = ir.Module.parse(_jax.mlir.refine_polymorphic_shapes(_bytecode(module), call.check_shapes, True))
    _refuse_what_is_unsafe(module)  # only now, as refining has dropped the branches for other platforms
    for name in list(module.operation.attributes):  # these too can alias arguments, or ask for several devices
        del module.operation.attributes[name]
    return _bytecode(module)


def _bytecode(module: Any) -> bytes:
    file = io.BytesIO()
    module.operation.write_bytecode(file)
    return file.getvalue()


def _operations(roots: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    """These and all operations inside them, each with its name, which for a custom call is its target's."""
    pending = list(roots)
    while pending:
        operation = pending.pop().operation
        custom = operation.name == "stablehlo.custom_call"
        yield operation.attributes["call_target_name"].value if custom else operation.name, operation
        pending += [inner for region in operation.regions for block in region for inner in block]


def _callees(function: Any) -> Iterator[str]:
    for _, operation in _operations([function]):
        attributes = operation.attributes
        for value in (attributes[name] for name in _NAMING_CALLEES if name in attributes):
            items = value if isinstance(value, ir.ArrayAttr) else [value]
            yield from (item.value for item in items if isinstance(item, ir.FlatSymbolRefAttr))


def _refuse_deep_calls(module: Any) -> None:
    """XLA follows calls on the C stack, so recursion would end the process."""
    calls = {op.sym_name.value: set(_callees(op)) for op in module.body if isinstance(op, func.FuncOp)}
    reached = set(calls)
    for _ in range(MAX_CALL_DEPTH):
        reached = {callee for caller in reached for callee in calls.get(caller, ())}
    if reached:
        raise invalid(f"The module's calls are recursive, or nest more than {MAX_CALL_DEPTH} deep")


def _drop_layout_hints(module: Any) -> None:
    """There is one device."""
    for name, operation in list(_operations(module.body)):
        if name in _LAYOUT_HINTS and [x.type for x in operation.operands] == [x.type for x in operation.results]:
            for result, operand in zip(operation.results, operation.operands):
                result.replace_all_uses_with(operand)
            operation.erase()


def _refuse_what_is_unsafe(module: Any) -> None:
    for name, operation in _operations(module.body):
        custom = operation.name == "stablehlo.custom_call"
        if name not in _PURE_CALLS if custom else name in _REFUSED or not name.startswith(_DIALECTS):
            what = f"the custom call {name!r}" if custom else name
            message = f"the module has {what}, which Tensorlet does not run: a model may compute, but not call out"
            raise errors.UnimplementedError(None, None, message)


def _replace_main(module: Any, call: ModuleCall, platform_index: int | None) -> None:
    """Moves the body of `main` to a function that takes the call's shapes, and has no platform index or tokens.

    Attributes are left behind. One of them could let the module write over its arguments.
    """
    functions = [op for op in module.body if isinstance(op, func.FuncOp) and op.sym_name.value == "main"]
    if not functions or len(functions[0].body.blocks) != 1:
        raise invalid("Cannot find 'main' in the module")
    old = functions[0]
    (body,) = old.body.blocks
    *operations, end = body
    parameters = [x for x in body.arguments if str(x.type) != _TOKEN]
    if len(parameters) != len(call.arguments) + (platform_index is not None):
        count = len(parameters) - (platform_index is not None)
        raise invalid(f"The module takes {count} argument(s), but is given {len(call.arguments)}")
    kept = [position for position, x in enumerate(end.operands) if str(x.type) != _TOKEN]
    types = [ir.Type.parse(tensor(shape, dtype)) for shape, dtype in call.arguments]
    new: Any = func.FuncOp("main", (types, [end.operands[n].type for n in kept]), ip=ir.InsertionPoint(old))
    block = new.add_entry_block()
    with ir.InsertionPoint(block):
        if platform_index is not None:
            kind = str((parameter := parameters.pop(0)).type)
            if kind not in ("tensor<i32>", "tensor<i64>"):
                raise invalid(f"The module's first argument must be the platform index, but has type {kind}")
            value = ir.Attribute.parse(f"{dense(np.asarray(platform_index))} : {kind}")
            parameter.replace_all_uses_with(stablehlo.constant(value))
        for number, (parameter, argument) in enumerate(zip(parameters, block.arguments)):
            if not _fits(argument.type, parameter.type):
                raise invalid(f"The module's argument {number} is a {parameter.type}, but is given a {argument.type}")
            same = argument.type == parameter.type
            parameter.replace_all_uses_with(argument if same else stablehlo.convert(parameter.type, argument))
        for token in (x for x in body.arguments if str(x.type) == _TOKEN):
            token.replace_all_uses_with(stablehlo.create_token())
        for operation in operations:
            block.append(operation)
        func.ReturnOp([end.operands[n] for n in kept])
    old.erase()


def _fits(given: Any, wanted: Any) -> bool:
    if not isinstance(wanted, ir.RankedTensorType) or (given.rank, given.element_type) != (
        wanted.rank,
        wanted.element_type,
    ):
        return False
    return all(wanted.is_dynamic_dim(axis) or n == given.shape[axis] for axis, n in enumerate(wanted.shape))
