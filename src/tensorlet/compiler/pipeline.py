"""Every pass and rule between a trace and a program, in the order that they run."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from tensorlet.base import errors, settings
from tensorlet.base.timeouts import interruptible
from tensorlet.compiler import printing
from tensorlet.compiler.ir.extents import nominal
from tensorlet.compiler.ir.tracer import Tracer
from tensorlet.compiler.ir.values import in_order
from tensorlet.compiler.llvm import code, sizing
from tensorlet.compiler.llvm.assembly import Assembler
from tensorlet.compiler.machine import Machine
from tensorlet.compiler.passes import (
    attention,
    canonical,
    layers,
    levels,
    narrowing,
    padding,
    rows,
    strings,
    subsampling,
    tidying,
    transposes,
)
from tensorlet.compiler.passes.rewrites import rewrite
from tensorlet.compiler.running.program import Program
from tensorlet.compiler.schedule import bands, fusion, interleaving, merging, overwriting, products, tiling, winograd
from tensorlet.compiler.schedule.lowering import Lowering

FIRST_RULES = (rows.compute_only_kept_rows,)
RULES = (
    tidying.merge_equal_moves,
    tidying.merge_transposes,
    tidying.drop_whole_slice,
    tidying.merge_slices,
    tidying.drop_lone_concat,
    tidying.drop_trivial_reduction,
    tidying.merge_pads,
    tidying.compute_before_padding,
    tidying.join_masks_before_repeating,
    tidying.settle_choice,
    tidying.drop_factor_one,
    tidying.divide_by_power_of_two,
    tidying.multiply_out_small_power,
    layers.fold_batch_norm,
    layers.lift_input_projection,
    layers.split_recurrent_product,
    canonical.widen_narrow_convolution,
    canonical.stack_planes_for_winograd,
    canonical.spell_out_convolution,
    canonical.spell_out_product,
    canonical.sum_along_transposed_rows,
    canonical.share_long_reduction,
    canonical.widen_updates_as_they_are_added,
    subsampling.stride_before_pointwise_convolution,
    subsampling.slice_before_computing,
    transposes.transpose_afterwards,
    transposes.reduce_before_transposing,
)
LAST_RULES = (
    attention.attend_in_blocks,
    levels.multiply_levels,
    narrowing.multiply_small_integers,
    narrowing.multiply_in_bfloat16,
    narrowing.keep_weights_narrow,
    levels.keep_levels_narrow,
)
NEEDED = ("spell_out_convolution", "spell_out_product")
"""No kernel takes what these rules replace, so they are never turned off."""

DUMPS = (
    *("trace", "rewrite", "padding", "winograd", "fuse", "lower", "bands", "update", "overwrite", "interleave"),
    *("merge", "program", "llvm", "assembly"),
)
SKIPS = (
    *("rewrite", "padding", "winograd", "fuse", "tile", "zeros", "bands", "update", "overwrite", "interleave", "merge"),
    *(rule.name for rule in (*FIRST_RULES, *RULES, *LAST_RULES) if rule.name not in NEEDED),
)
_WORTH_UPDATING = 4096
"""A variable of fewer elements than this gets a new array instead of being updated in place."""


def check_switches() -> None:
    for variable, given, known in (("DUMP", settings.dump, (*DUMPS, "all")), ("SKIP", settings.skip, SKIPS)):
        if unknown := [name for name in given if name not in known]:
            message = f"TENSORLET_{variable} names {unknown[0]!r}, which is not one of: {', '.join(known)}"
            raise errors.InvalidArgumentError(None, None, message)


def _on(name: str) -> bool:
    return name not in settings.skip


def _show(name: str, lines: Callable[..., Iterable[str]], *what: Any) -> None:
    if name in settings.dump or "all" in settings.dump:
        print(f"== {name}", *lines(*what), sep="\n", file=sys.stderr)


def compile_trace(tracer: Tracer, machine: Machine, private: bool = False) -> Program:
    """The program that computes `tracer.top.results`. Its code, which is cached, holds no `private` constants."""
    with code.side_by_side(machine.threads):
        return _passes(tracer, machine, private)


@interruptible
def _passes(tracer: Tracer, machine: Machine, private: bool) -> Program:
    top = tracer.top
    _show("trace", printing.values, top)
    inputs, outputs = ([(value.shape, value.dtype) for value in values] for values in (tracer.inputs, top.results))
    texts = strings.as_addresses(top) if tracer.takes_routines else None

    def embeds(number: Any) -> bool:
        is_address = texts is not None and texts.stands_for_one(number)
        return not is_address and (not private or number.item() in tracer.own_numbers)

    # On values: simplify them, pick the convolutions for Winograd's algorithm, and decide which values get memory.
    for rules in (FIRST_RULES, RULES, LAST_RULES):
        rewrite(tracer, machine, [rule for rule in rules if rule.name in NEEDED or (_on("rewrite") and _on(rule.name))])
    _show("rewrite", printing.values, top)
    if _on("padding"):
        padding.skip_padding(tracer)
    _show("padding", printing.values, top)
    if _on("winograd"):
        winograd.mark_convolutions(tracer, machine)
    _show("winograd", printing.values, top)
    order = in_order(top)
    fused = fusion.fuse(order, top, _on("fuse"))
    _show("fuse", printing.values, top, fused.stored)

    # From values to steps: a kernel for each stored value, and a register tile for each product.
    choose_tile = tiling.choose_tile if _on("tile") else lambda *_: (1, 1)
    product = partial(products.lower_product, choose_tile=choose_tile, skips_zeros=_on("zeros"))
    lowering = Lowering(top, fused, machine, embeds, product)
    steps, aliases = lowering.steps(order), lowering.aliases
    _show("lower", printing.steps, steps, aliases)

    # On steps: keep data in the caches, and use memory again.
    assembler = Assembler(aliases, machine)
    updates = {lowering.outputs[new]: old for new, old in tracer.updates.items()}
    updates = {new: old for new, old in updates.items() if _on("update") and nominal(new.size) >= _WORTH_UPDATING}
    if updates:
        steps = overwriting.updates_last(steps, updates, aliases)
    if _on("bands"):
        steps = bands.in_bands(steps, machine, lambda kernel: assembler.generate(kernel).cycles)
    _show("bands", printing.steps, steps, aliases)
    if updates:
        assembler.program.updates = list(overwriting.allow_updates(steps, updates, aliases).items())
    _show("update", printing.steps, steps, aliases)
    if _on("overwrite"):
        overwriting.overwrite_spent_operands(steps, aliases)
    _show("overwrite", printing.steps, steps, aliases)
    if _on("interleave"):
        steps = interleaving.interleave(steps, machine)
    _show("interleave", printing.steps, steps, aliases)
    if _on("merge") and machine.threads > 1:
        steps = merging.merge(steps, aliases)
    _show("merge", printing.steps, steps, aliases)

    # From steps to machine code, and the table that says when to run which.
    assembler.program.inputs, assembler.program.outputs = list(inputs), list(outputs)
    assembler.block(steps)
    program = assembler.finish()
    if assembler.measurements or texts is not None or any(dtype.hasobject for _, dtype in inputs):
        program.sizing = sizing.write(program, assembler.measurements, assembler.heap, tracer.symbols.checks)
    if texts is not None:
        program.constants = texts.restored(program.constants)
    _show("program", printing.rows, program)
    _show("llvm", printing.kernels, assembler.texts, None)
    _show("assembly", printing.kernels, assembler.texts, machine)
    return program
