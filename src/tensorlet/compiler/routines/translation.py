"""Translates a routine, written in the subset of Python that `dialect` describes, to LLVM text."""

from __future__ import annotations

import ast
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, reduce
from typing import Any

from tensorlet.compiler.routines import dialect, reals
from tensorlet.compiler.routines.views import Memory, Scaled, Span

_ARITHMETIC = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "udiv", ast.Mod: "urem"}
_BITWISE = {ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor", ast.LShift: "shl", ast.RShift: "lshr"}
_COMPARISONS = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "slt", ast.LtE: "sle", ast.Gt: "sgt", ast.GtE: "sge"}
_RESULT = "return"
"""The name of the variable that carries a function's result, which no real variable can have."""


@cache
def _definitions(module: str) -> dict[str, ast.FunctionDef]:
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    return {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}


def _definition(function: Callable) -> ast.FunctionDef:
    return _definitions(function.__module__)[function.__name__]


def parameter_kinds(routine: Callable, reals: str) -> list[str]:
    parameters = _definition(routine).args.args
    return [ast.unparse(parameter.annotation or parameter).replace("Reals", reals) for parameter in parameters]


def inline(memory: Memory, routine: Callable, arguments: list[Any]) -> Any:
    """Writes the routine's body, and gives what it returns."""
    return _Call(memory, routine, arguments).result()


def translate(routine: Callable, reals: str = "Reals") -> str:
    """As a built-in function of Python."""
    memory = Memory()
    kinds = ["int" if kind in ("Begin", "End") else kind for kind in parameter_kinds(routine, reals)]
    arguments = memory.arguments(kinds)
    if getattr(routine, "is_unlocked", False):
        assert "Strings" not in kinds
        memory.unlock()
    return memory.returning(inline(memory, routine, arguments))


@dataclass
class _Target:
    """A block that is jumped to: from which blocks, and what the variables are at the end of each."""

    label: str
    edges: dict[str, dict[str, Any]] = field(default_factory=dict)


class _Call:
    """One inlined call. A variable maps to its current value: an LLVM operand, a view or a tuple."""

    def __init__(self, memory: Memory, function: Any, arguments: list[Any]) -> None:
        self.memory, self.definition, self.globals = memory, _definition(function), function.__globals__
        self.variables = dict(zip([argument.arg for argument in self.definition.args.args], arguments, strict=True))
        self.reachable = True
        self.end = self.target()
        self.loops: list[tuple[_Target, _Target]] = []

    def result(self) -> Any:
        self.block(self.definition.body)
        self.jump(self.end)
        self.land(self.end)
        return self.variables.get(_RESULT, 0)

    # Control flow.

    def target(self) -> _Target:
        return _Target(self.memory.name("block"))

    def jump(self, *targets: _Target, condition: str = "") -> None:
        if self.reachable:
            labels = ", ".join(f"label %{target.label}" for target in targets)
            self.memory.void(f"br i1 {condition}, {labels}" if condition else f"br {labels}")
            for target in targets:
                target.edges[self.memory.block] = dict(self.variables)
        self.reachable = False

    def land(self, target: _Target) -> None:
        """Continues at `target`, with the variables that have a value whichever way it is reached."""
        self.reachable = bool(target.edges)
        if self.reachable:
            self.memory.label(target.label)
            arrivals = list(target.edges.values())
            common = [name for name in arrivals[0] if all(name in variables for variables in arrivals)]
            merged = {name: self.merge(target, [variables[name] for variables in arrivals]) for name in common}
            self.variables = {name: value for name, value in merged.items() if value is not None}

    def merge(self, target: _Target, values: list[Any]) -> Any:
        if all(value == values[0] for value in values):
            return values[0]
        if any(isinstance(value, Span) for value in values):
            return None
        if isinstance(values[0], tuple):
            return tuple(self.merge(target, list(parts)) for parts in zip(*values, strict=True))
        return _like(self.memory.do(_phi(target, values)), *values)

    def branch(self, test: ast.expr, yes: _Target, no: _Target) -> None:
        match test:
            case ast.BoolOp(operator, [*firsts, last]):
                for operand in firsts:
                    more = self.target()
                    self.branch(operand, *((more, no) if isinstance(operator, ast.And) else (yes, more)))
                    self.land(more)
                self.branch(last, yes, no)
            case ast.UnaryOp(ast.Not(), operand):
                self.branch(operand, no, yes)
            case _:
                self.jump(yes, no, condition=self.truth(test))

    def loop(self, node: ast.For | ast.While, test: ast.expr, first: list[ast.stmt]) -> None:
        head, body, after = self.target(), self.target(), self.target()
        names = (name for part in (node, *first) for name in ast.walk(part) if isinstance(name, ast.Name))
        assigned = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        self.variables = {n: v for n, v in self.variables.items() if n not in assigned or not isinstance(v, tuple)}
        self.jump(head)
        self.land(head)
        carried = {name: _like(self.memory.name(), x) for name, x in self.variables.items() if name in assigned}
        position = len(self.memory.lines)
        self.variables |= carried
        self.branch(test, body, after)
        self.land(body)
        self.loops.append((head, after))
        self.block([*first, *node.body])
        self.loops.pop()
        self.jump(head)
        self.memory.lines[position:position] = [
            f"{value} = {_phi(head, [variables[name] for variables in head.edges.values()], value)}"
            for name, value in carried.items()
        ]
        self.land(after)

    # Statements.

    def block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            if self.reachable:
                self.statement(statement)

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(ast.Constant()):
                pass
            case ast.Expr(call):
                self.value(call)
            case ast.Assign([place], value):
                self.assign(place, self.value(value))
            case ast.AugAssign(ast.Subscript(_, ast.Slice()) as place, ast.Add(), value):
                self.memory.accumulate(self.value(place), self.value(value))
            case ast.AugAssign(ast.Subscript(_, ast.Slice()) as place, ast.Div(), value):
                self.memory.divide(self.value(place), self.value(value))
            case ast.AugAssign(place, operator, value):
                self.assign(place, self.arithmetic(operator, self.value(place), self.value(value)))
            case ast.Assert(test):
                passed = self.target()
                self.branch(test, passed, _Target("decline"))
                self.land(passed)
            case ast.If(test, body, otherwise):
                yes, no, after = self.target(), self.target(), self.target()
                self.branch(test, yes, no)
                for target, statements in ((yes, body), (no, otherwise)):
                    self.land(target)
                    self.block(statements)
                    self.jump(after)
                self.land(after)
            case ast.While(test, _, []):
                self.loop(node, test, [])
            case ast.For(ast.Name(name), ast.Call(ast.Name("range"), arguments), _, []):
                bounds = [0] * (len(arguments) == 1) + [*map(self.value, arguments), 1]
                counter, stop, step = hidden = [self.memory.name("__range") for _ in range(3)]
                self.variables |= zip(hidden, bounds)
                first = ast.parse(f"{name} = {counter}; {counter} += {step}").body
                self.loop(node, ast.parse(f"{counter} < {stop}", mode="eval").body, first)
            case ast.Continue() | ast.Break():
                self.jump(self.loops[-1][isinstance(node, ast.Break)])
            case ast.Return(value):
                self.variables = {_RESULT: self.value(value) if value else 0}
                self.jump(self.end)
            case _:
                raise _unsupported(node)

    def assign(self, place: ast.expr, value: Any) -> None:
        match place:
            case ast.Name(name):
                self.variables[name] = value
            case ast.Tuple(places):
                for one, part in zip(places, value, strict=True):
                    self.assign(one, part)
            case ast.Subscript(_, ast.Slice()):
                self.memory.copy(self.value(place), value)
            case ast.Subscript(view, index):
                self.memory.write(self.value(view), self.value(index), value)
            case _:
                raise _unsupported(place)

    # Expressions.

    def truth(self, node: ast.expr) -> str:
        if not isinstance(node, ast.Compare):
            return self.memory.do(f"icmp ne i64 {self.value(node)}, 0")
        operands = [self.value(operand) for operand in (node.left, *node.comparators)]
        tests = list(map(self.compare, node.ops, operands, operands[1:]))
        return reduce(lambda a, b: self.memory.do(f"and i1 {a}, {b}"), tests)

    def compare(self, operator: ast.cmpop, a: Any, b: Any) -> str:
        if reals.any_real(a, b):
            return reals.compare(self.memory, operator, a, b)
        return self.memory.do(f"icmp {_COMPARISONS[type(operator)]} i64 {a}, {b}")

    def arithmetic(self, operator: ast.operator, a: Any, b: Any) -> Any:
        if isinstance(b, Span) and isinstance(operator, ast.Mult):
            return Scaled(a, b)
        if reals.any_real(a, b) or isinstance(operator, ast.Div):
            return reals.arithmetic(self.memory, operator, a, b)
        instruction = (_ARITHMETIC | _BITWISE)[type(operator)]
        if instruction in ("udiv", "urem"):
            self.memory.expect(f"ne i64 {b}, 0")
        elif instruction in ("shl", "lshr"):
            b = self.memory.do(f"and i64 {b}, 63")
        return self.memory.do(f"{instruction} i64 {a}, {b}")

    def value(self, node: ast.expr) -> Any:
        memory = self.memory
        match node:
            case ast.Constant(int(number) | float(number)):
                return _signed(number)
            case ast.Name(name):
                return self.variables[name] if name in self.variables else _signed(self.globals[name])
            case ast.Tuple(parts):
                return tuple(map(self.value, parts))
            case ast.BinOp(a, operator, b):
                return self.arithmetic(operator, self.value(a), self.value(b))
            case ast.UnaryOp(ast.USub(), operand):
                x = self.value(operand)
                return reals.negated(memory, x) if reals.any_real(x) else self.arithmetic(ast.Sub(), 0, x)
            case ast.Compare():
                return memory.do(f"zext i1 {self.truth(node)} to i64")
            case ast.IfExp(test, a, b):
                name = memory.name("__choice")
                arms = ([ast.Assign([ast.Name(name, ast.Store())], arm)] for arm in (a, b))
                self.statement(ast.If(test, *arms))  # type: ignore[arg-type]
                return self.variables.pop(name)
            case ast.Subscript(operand, ast.Slice(start, stop, None)):
                view = self.value(operand)
                return memory.part(view, self.value(start) if start else 0, self.value(stop) if stop else view.count)
            case ast.Subscript(operand, index):
                return memory.read(self.value(operand), self.value(index))
            case ast.Call(ast.Name("len"), [operand], []):
                return self.value(operand).count
            case ast.Call(ast.Name("min" | "max" as name), [a, b], []):
                if reals.any_real(*(pair := [self.value(a), self.value(b)])):
                    return reals.extreme(memory, name, *pair)
                return memory.call("i64", f"llvm.s{name}.i64", *(("i64", x) for x in pair), pure=False)
            case ast.Call(ast.Name("float"), [operand], []):
                return reals.converted(memory, self.value(operand), "double")
            case ast.Call(ast.Name("int"), [operand], []):
                return reals.truncated(memory, self.value(operand))
            case ast.Call(ast.Name(name), operands, []):
                function, arguments = abs if name == "abs" else self.globals[name], list(map(self.value, operands))
                if function in reals.FUNCTIONS:
                    return reals.call(memory, function, *arguments)
                if function is dialect.little_endian:
                    return memory.read_bytes(*arguments)
                if function is dialect.put_word:
                    return memory.write_word(*arguments)
                if function in (dialect.reserve, dialect.memory_at):
                    return getattr(memory, function.__name__)(*arguments)
                return _Call(memory, getattr(function, "source", function), arguments).result()
        raise _unsupported(node)


def _like(name: str, *values: Any) -> str:
    """A new operand, of the values' type."""
    return reals.Real(name, reals.kind_of(*values)) if reals.any_real(*values) else name


def _phi(target: _Target, values: list[Any], *result: str) -> str:
    kind = reals.kind_of(*(result or values))
    operands = [reals.literal(x, kind) if kind != "i64" and isinstance(x, int | float) else x for x in values]
    return f"phi {kind} " + ", ".join(f"[{value}, %{block}]" for value, block in zip(operands, target.edges))


def _signed(number: float) -> float:
    return number if isinstance(number, float) else (number + 2**63) % 2**64 - 2**63


def _unsupported(node: ast.AST) -> Exception:
    return NotImplementedError(f"a routine cannot contain `{ast.unparse(node)}`")
