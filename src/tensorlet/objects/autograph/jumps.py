"""Prepares a function's statements for a `break`, `continue` or `return` that a tensor decides.

Such a jump cannot leave its block, as the block's graph has to be finished. It is only noted, and the statements that
it would have skipped are put in a `Guard`.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import Any

ITEM = "ag__item"
"""What a `for` assigns in place of its own target, which it then assigns inside the guard."""
JUMPS = (ast.Break, ast.Continue, ast.Return)
LOOPS = (ast.For, ast.While)
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class Guard(ast.stmt):
    """Runs its `body` unless a jump has been noted."""

    _fields = ("body",)
    body: list[ast.stmt]


def _guard(body: list[ast.stmt], at: ast.AST) -> Guard:
    return ast.copy_location(Guard(body=body), at)  # type: ignore[call-arg]


def blocks_of(statement: Any) -> Iterator[tuple[Any, str]]:
    """The node and the field of each list of statements directly inside one, in the same scope."""
    if not isinstance(statement, SCOPES):
        for node in (statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())):
            yield from ((node, field) for field in ("body", "orelse", "finalbody") if getattr(node, field, None))


def jumps_in(block: Sequence[ast.stmt]) -> set[type]:
    """The kinds of jump that leave a block."""
    found: set[type] = {type(statement) for statement in block if isinstance(statement, JUMPS)}
    for statement in block:
        for node, field in blocks_of(statement):
            inner = jumps_in(getattr(node, field))
            found |= inner & {ast.Return} if isinstance(node, LOOPS) and field == "body" else inner
    return found


def jumps_from_finally(block: Sequence[ast.stmt]) -> bool:
    inner = [(field, getattr(node, field)) for statement in block for node, field in blocks_of(statement)]
    return any((field == "finalbody" and jumps_in(body)) or jumps_from_finally(body) for field, body in inner)


def _always_jumps(block: Sequence[ast.stmt]) -> bool:
    last = block[-1] if block else None
    if isinstance(last, ast.If):
        return _always_jumps(last.body) and _always_jumps(last.orelse)
    return isinstance(last, JUMPS)


def guarded(block: list[ast.stmt]) -> list[ast.stmt]:
    """What follows an `if` that always jumps on one side needs no guard, but joins the other side."""
    for position, statement in enumerate(block):
        kinds, rest = jumps_in([statement]), block[position + 1 :]
        if isinstance(statement, ast.If) and (_always_jumps(statement.body) or _always_jumps(statement.orelse)):
            (statement.orelse if _always_jumps(statement.body) else statement.body).extend(rest)
            rest = []
        _guard_inside(statement)
        if kinds:
            return block[: position + 1] + ([_guard(guarded(rest), rest[0])] if rest else [])
    return block


def _guard_inside(statement: Any) -> None:
    kinds = jumps_in(statement.body) if isinstance(statement, (*LOOPS, ast.Try, ast.TryStar)) else set()
    for node, field in blocks_of(statement):
        setattr(node, field, guarded(getattr(node, field)))
    if isinstance(statement, LOOPS):
        kinds.discard(ast.Continue)
    if kinds and statement.orelse:
        statement.orelse = [_guard(statement.orelse, statement.orelse[0])]
    if isinstance(statement, ast.For):  # a Python loop goes on after a jump that is only noted
        item, target = (ast.copy_location(ast.Name(ITEM, use), statement.target) for use in (ast.Load(), ast.Store()))
        body = [ast.copy_location(ast.Assign([statement.target], item), item), *statement.body]
        statement.target, statement.body = target, [_guard(body, statement)] if kinds else body
