"""Rewrites a function's syntax tree to call `operators`. This is what becomes of the main constructs:

f(x)                    ag__call(f)(x)
a and b                 ag__.and_(a, lambda: b)
if test: A              ag__0 = ag__.branch(ag__frame, ag__sites[0], test)
else: B                 if ag__0.first: A
                        if ag__0.second(): B
                        ag__0.close()
while test: A           ag__1 = ag__.While(ag__frame, ag__sites[1], None, lambda: test)
                        while ag__1.proceeds(): A
for x in items: A       ag__2 = ag__.For(ag__frame, ag__sites[2], None)
                        for ag__item in ag__2.over(items):
                            with ag__2: x = ag__item; A
break                   if ag__2.breaks(): break
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Any

from tensorlet.objects.autograph.frames import Construct
from tensorlet.objects.autograph.jumps import JUMPS, LOOPS, Guard, blocks_of, guarded, jumps_from_finally
from tensorlet.objects.autograph.liveness import Liveness, Mentions

OPERATORS, CALL, SITES, _FRAME = "ag__", "ag__call", "ag__sites", "ag__frame"
_SUSPENDING = (ast.Yield, ast.YieldFrom, ast.Await)
_PLAIN_COMPARISONS = (ast.Is, ast.IsNot, ast.In, ast.NotIn)
_SEE_THE_FRAME = frozenset({"super", "locals", "vars", "eval", "exec", "dir"})


class _Maker:
    """Makes nodes that have the position of `node`'s first line, for tracebacks."""

    def __init__(self, node: Any) -> None:
        end = node.end_col_offset if node.end_lineno == node.lineno else node.col_offset
        self._at = {"lineno": node.lineno, "end_lineno": node.lineno, "col_offset": node.col_offset}
        self._at["end_col_offset"] = end

    def __call__(self, kind: Any, *fields: Any) -> Any:
        return kind(*fields, **self._at)

    def value(self, given: Any) -> Any:
        """A node as it is, a dotted name for a string, or a constant."""
        if isinstance(given, str):
            first, _, attribute = given.partition(".")
            name = self(ast.Name, first, ast.Load())
            return self(ast.Attribute, name, attribute, ast.Load()) if attribute else name
        return given if isinstance(given, ast.AST) else self(ast.Constant, given)

    def call(self, function: Any, *arguments: Any) -> Any:
        return self(ast.Call, self.value(function), [*map(self.value, arguments)], [])

    def parameters(self, *names: str) -> ast.arguments:
        return ast.arguments([], [self(ast.arg, name) for name in names], None, [], [], None, [])

    def function(self, body: Any, *names: str) -> Any:
        return self(ast.Lambda, self.parameters(*names), body)

    def assign(self, name: str, value: Any) -> Any:
        return self(ast.Assign, [self(ast.Name, name, ast.Store())], value)

    def within(self, manager: Any, body: list[Any], name: str | None = None) -> Any:
        target = self(ast.Name, name, ast.Store()) if name else None
        return self(ast.With, [ast.withitem(self.value(manager), target)], body)


def _can_wait(*expressions: Any, assigning: bool = False) -> bool:
    """Whether these mean the same inside a function of their own."""
    for node in (node for expression in expressions for node in ast.walk(expression)):
        if isinstance(node, _SUSPENDING) or (isinstance(node, ast.NamedExpr) and not assigning):
            return False
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) in _SEE_THE_FRAME:
            return False
    return True


def _is_plain(test: Any) -> bool:
    """Whether a condition is sure not to be a tensor."""
    match test:
        case ast.Compare():
            return all(isinstance(one, _PLAIN_COMPARISONS) for one in test.ops)
        case ast.BoolOp():
            return all(map(_is_plain, test.values))
        case ast.UnaryOp(op=ast.Not()):
            return _is_plain(test.operand)
    return isinstance(test, ast.Call) and getattr(test.func, "id", None) in ("isinstance", "hasattr", "callable")


def _is_generator(node: Any) -> bool:
    inner = (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.FunctionDef | ast.Lambda))
    return isinstance(node, _SUSPENDING) or any(map(_is_generator, inner))


def _has_control_flow(block: Sequence[ast.stmt]) -> bool:
    return any(
        isinstance(statement, (*LOOPS, Guard))
        or (isinstance(statement, ast.If) and not _is_plain(statement.test))
        or any(_has_control_flow(getattr(*inner)) for inner in blocks_of(statement))
        for statement in block
    )


class Rewriter(ast.NodeTransformer):
    """Rewrites expressions itself, and has `_Statements` do each function's control flow."""

    def __init__(self, owner: str) -> None:
        self.owner = owner
        self.sites: list[Construct] = []

    def visit_FunctionDef(self, node: Any) -> Any:
        staged = isinstance(node, ast.FunctionDef) and _has_control_flow(node.body)
        if staged and not _is_generator(node) and not jumps_from_finally(node.body):
            node.body = _Statements(self, node).converted()
        else:
            node.body = [*map(self.visit, node.body)]
        return node

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Lambda(self, node: ast.Lambda) -> Any:
        node.body = self.visit(node.body)
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> Any:
        """Only methods, as a lambda would not see the names in the class's body."""
        before, self.owner = self.owner, node.name
        node.body = [self.visit(part) if isinstance(part, ast.FunctionDef) else part for part in node.body]
        self.owner = before
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        node.value = node.value and self.visit(node.value)
        return node

    def visit_Constant(self, node: ast.AST) -> Any:
        return node

    visit_Name = visit_Constant

    def visit_Call(self, node: ast.Call) -> Any:
        make, function = _Maker(node.func), node.func
        self.generic_visit(node)
        if (name := getattr(function, "id", None)) in ("locals", "vars") and not node.args:
            return make.call(f"{OPERATORS}.own_names", node)
        if isinstance(function, ast.Attribute) and function.end_lineno != node.lineno:  # a line of a chain of calls
            node.lineno, node.col_offset = function.end_lineno or node.lineno, 0
        node.func = node.func if name in _SEE_THE_FRAME else make.call(CALL, node.func)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        make, converts = _Maker(node), not _is_plain(node) and _can_wait(*node.values[1:])
        self.generic_visit(node)
        if not converts:
            return node
        result, name = node.values[-1], "and_" if isinstance(node.op, ast.And) else "or_"
        for value in reversed(node.values[:-1]):
            result = make.call(f"{OPERATORS}.{name}", value, make.function(result))
        return result

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        converts = isinstance(node.op, ast.Not) and not _is_plain(node)
        self.generic_visit(node)
        return _Maker(node).call(f"{OPERATORS}.not_", node.operand) if converts else node

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        make, converts = _Maker(node), not _is_plain(node.test) and _can_wait(node.body, node.orelse)
        self.generic_visit(node)
        sides = make.function(node.body), make.function(node.orelse)
        return make.call(f"{OPERATORS}.if_else", node.test, *sides) if converts else node

    def visit_Compare(self, node: ast.Compare) -> Any:
        converts = len(node.ops) > 1 and _can_wait(*node.comparators[1:])
        self.generic_visit(node)
        return self._chain(_Maker(node), node.left, node.ops, node.comparators) if converts else node

    def _chain(self, make: _Maker, left: Any, signs: Sequence[Any], rights: Sequence[Any]) -> Any:
        """`a < b < c` is `a < b and b < c`, with `b` evaluated once."""
        if len(signs) == 1:
            return make(ast.Compare, left, [*signs], [*rights])
        first = make(ast.Compare, make.value("ag__left"), [signs[0]], [make.value("ag__right")])
        rest = self._chain(make, make.value("ag__right"), signs[1:], rights[1:])
        both = make.call(f"{OPERATORS}.and_", first, make.function(rest))
        return make.call(make.function(both, "ag__left", "ag__right"), left, rights[0])

    def visit_Assert(self, node: ast.Assert) -> Any:
        make, converts = _Maker(node), node.msg is None or _can_wait(node.msg)
        self.generic_visit(node)
        if converts:
            node.test = make.call(f"{OPERATORS}.asserted", node.test, make.function(make.value(node.msg)))
        return node


class _Statements:
    """Rewrites the control flow of one function."""

    def __init__(self, rewriter: Rewriter, function: ast.FunctionDef) -> None:
        self._rewriter, self._visit, self._function = rewriter, rewriter.visit, function
        self._take_options(function.body)
        self._body = guarded(function.body)
        self._liveness = Liveness(self._body, rewriter.owner)
        self._loops: list[str] = []

    def _take_options(self, block: Sequence[ast.stmt]) -> None:
        """Moves `set_loop_options` out of the loops that start with it."""
        for statement in block:
            match statement:
                case (
                    ast.For(body=[ast.Expr(ast.Call() as call), *_])
                    | ast.While(body=[ast.Expr(ast.Call() as call), *_])
                ):
                    if getattr(call.func, "attr", getattr(call.func, "id", None)) == "set_loop_options":
                        call.func = _Maker(call).value(f"{OPERATORS}.LoopOptions")
                        statement.body[0] = _Maker(call)(ast.Pass)
                        statement.options = call  # type: ignore[union-attr]
            for inner in blocks_of(statement):
                self._take_options(getattr(*inner))

    def converted(self) -> list[ast.stmt]:
        make, start = _Maker(self._function), int(ast.get_docstring(self._function, clean=False) is not None)
        paths = [path for site in self._liveness.sites.values() for path in site.paths]
        names = sorted({name for path in paths for name in path.names()})
        anchor = make.function(make(ast.Tuple, [*map(make.value, names)], ast.Load()))
        body = make.within(make.call(f"{OPERATORS}.Activation", anchor), self._block(self._body[start:]), _FRAME)
        return [*self._body[:start], body, make(ast.Return, make.call(f"{_FRAME}.result"))]

    def _block(self, block: Sequence[ast.stmt]) -> list[ast.stmt]:
        return [new for statement in block for new in self._statement(statement)]

    def _start(self, node: ast.stmt, function: str, *arguments: Any) -> tuple[str, ast.stmt]:
        """The name of the object for a construct, and the statement that makes it."""
        make, sites = _Maker(node), self._rewriter.sites
        name, site = f"ag__{len(sites)}", make(ast.Subscript, make.value(SITES), make.value(len(sites)), ast.Load())
        sites.append(self._liveness.sites[node])
        return name, make.assign(name, make.call(f"{OPERATORS}.{function}", _FRAME, site, *arguments))

    def _statement(self, node: Any) -> list[ast.stmt]:
        make = _Maker(node)
        match node:
            case ast.If() if not _is_plain(node.test):
                return self._sides(node, self._start(node, "branch", self._visit(node.test)), node.orelse)
            case Guard():
                return self._sides(node, self._start(node, "guard", f"{_FRAME}.skipping"), [])
            case ast.For() | ast.While():
                return self._loop(node)
            case ast.Return():
                test = make.call(f"{_FRAME}.returns", node.value and self._visit(node.value))
                return [make(ast.If, test, [make(ast.Return, make.value(f"{_FRAME}.given"))], [])]
            case _ if isinstance(node, JUMPS):
                method = "breaks" if isinstance(node, ast.Break) else "continues"
                return [make(ast.If, make.call(f"{self._loops[-1]}.{method}"), [node], [])]
        return [self._other(node)]

    def _sides(self, node: Any, start: tuple[str, ast.stmt], orelse: list[ast.stmt]) -> list[ast.stmt]:
        make, name = _Maker(node), start[0]
        return [
            start[1],
            make(ast.If, make.value(f"{name}.first"), self._block(node.body), []),
            make(ast.If, make.call(f"{name}.second"), self._block(orelse) or [make(ast.Pass)], []),
            make(ast.Expr, make.call(f"{name}.close")),
        ]

    def _loop(self, node: Any) -> list[ast.stmt]:
        make = _Maker(node)
        before: list[ast.stmt] = []
        options = make.function(self._visit(node.options)) if hasattr(node, "options") else None
        if isinstance(node, ast.For):
            name, start = self._start(node, "For", options)
            node.iter = make.call(f"{name}.over", self._visit(node.iter))
        elif _can_wait(node.test, assigning=True):
            test, before = self._test(node)
            name, start = self._start(node, "While", options, test)
            node.test = make.call(f"{name}.proceeds")
        else:
            name, start = self._start(node, "PythonLoop", None)
            test = make(ast.BoolOp, ast.And(), [make.call(f"{name}.goes_on"), self._visit(node.test)])
            node.test = make(ast.BoolOp, ast.Or(), [test, make.call(f"{name}.finish")])
        self._loops.append(name)
        node.body = [make.within(name, self._block(node.body))]
        self._loops.pop()
        if self._liveness.sites[node].stops and node.orelse:
            (guard,) = node.orelse
            node.orelse = self._sides(guard, self._start(guard, "guard", f"{name}.stopped"), [])
        else:
            node.orelse = self._block(node.orelse)
        return [*before, start, node]

    def _test(self, node: ast.While) -> tuple[Any, list[ast.stmt]]:
        """A function that evaluates a loop's condition, and the statements that define it."""
        make, names = _Maker(node), sorted(Mentions("", node.test).named)
        if not names:
            return make.function(self._visit(node.test)), []
        body: list[ast.stmt] = [
            make(ast.Global if x in self._liveness.uses.globals else ast.Nonlocal, [x]) for x in names
        ]
        body.append(make(ast.Return, self._visit(node.test)))
        local = [name for name in names if name not in self._liveness.uses.declared]
        never = [make(ast.If, make.value(False), [make.assign(name, make.value(None))], []) for name in local]
        return "ag__test", [*never, make(ast.FunctionDef, "ag__test", make.parameters(), body, [])]

    def _other(self, node: Any) -> ast.stmt:
        """A statement that stays. One that may stop an exception must first leave the graphs opened inside it."""
        blocks = [(part, field, getattr(part, field)) for part, field in blocks_of(node)]
        for part, field, _ in blocks:
            setattr(part, field, [])
        node, make = self._visit(node), _Maker(node)
        for part, field, block in blocks:
            unwinds = not isinstance(node, ast.If | ast.Match) and _has_control_flow(block)
            block = self._block(block)
            around = make.call(f"{OPERATORS}.{'Finally' if field == 'finalbody' else 'Unwinding'}", _FRAME)
            setattr(part, field, [make.within(around, block)] if unwinds else block)
        return node
