"""From a function's code to its syntax tree, and back. Nothing is written to disk, and line numbers are kept."""

from __future__ import annotations
import __future__

import ast
import copy
import dis
import linecache
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from types import CodeType
from typing import Any

from tensorlet.base import locks

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_TELLING = {*dis.hasconst, *dis.hasname, *dis.haslocal, *dis.hasfree, *dis.hascompare} | {
    dis.opmap[name] for name in ("BINARY_OP", "IS_OP", "CONTAINS_OP")
}
_lock = locks.new()


@contextmanager
def _quietly() -> Iterator[None]:
    """Python has already warned about the source. The filters are the process's, so threads take turns."""
    with _lock, warnings.catch_warnings(action="ignore"):
        yield


def definition_of(code: CodeType, module_globals: dict[str, Any]) -> Definition | None:
    """None if there is no source, or it is not what the code was made from, as when the file has been edited since."""
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename, module_globals)
    for text in (_own_lines(code, lines), "".join(lines)):
        with suppress(SyntaxError):
            with _quietly():
                tree = ast.parse(text)
            for node in _candidates(tree, code):
                if _is_same(compiled(node, code), code):
                    return node
    return None


def _own_lines(code: CodeType, lines: Sequence[str]) -> str:
    """A guess that saves parsing the whole file: the lines with code, and those indented further after them."""
    first, last = code.co_firstlineno - 1, max(end or 0 for _, end, _, _ in code.co_positions())
    if code.co_name == "<lambda>" or not first < last <= len(lines):
        return ""
    indent = lines[first][: -len(lines[first].lstrip())]
    while last < len(lines) and lines[last].startswith((f"{indent} ", f"{indent}\t", "\n", "#")):
        last += 1
    return ("if 1:" if indent else "") + "\n" * first + "".join(lines[first:last])


def _candidates(node: ast.AST, code: CodeType) -> Iterator[Definition]:
    for child in ast.iter_child_nodes(node):
        first = min(getattr(part, "lineno", 0) for part in [child, *getattr(child, "decorator_list", ())])
        if not first <= code.co_firstlineno <= (getattr(child, "end_lineno", None) or code.co_firstlineno):
            continue
        if isinstance(child, Definition) and (getattr(child, "name", "<lambda>"), first) == _identity(code):
            yield child
        yield from _candidates(child, code)


def _identity(code: CodeType) -> tuple[str, int]:
    return code.co_name, code.co_firstlineno


def _inner(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def _is_same(made: CodeType, code: CodeType) -> bool:
    """Instructions differ a little with what surrounds a function. pytest rewrites `assert`, so it is trusted."""
    if made.co_code == code.co_code and (made.co_consts, made.co_names) == (code.co_consts, code.co_names):
        return made.co_varnames == code.co_varnames
    return _has_rewritten_asserts(code) or _operands(made) == _operands(code)


def _has_rewritten_asserts(code: CodeType) -> bool:
    return "@pytest_ar" in code.co_names or any(map(_has_rewritten_asserts, _inner(code)))


def _operands(code: CodeType) -> set[Any]:
    """Each name, constant and operator, with where it ends in the source. Keywords' names have no sure place."""
    found: set[Any] = {constant for constant in code.co_consts if isinstance(constant, tuple)}
    for one in dis.get_instructions(code):
        if one.opcode in _TELLING and one.opname != "KW_NAMES" and not isinstance(one.argval, CodeType | slice | None):
            found.add(one.argval if isinstance(one.argval, tuple) else (one.positions[1::2], one.argval))  # type: ignore[index]
    return found.union(*map(_operands, _inner(code)))


def compiled(node: Definition, like: CodeType, extra_names: Sequence[str] = ()) -> CodeType:
    """The code of a definition, in scopes like those that `like` was in. `extra_names` are more free variables."""
    *scopes, _ = like.co_qualname.replace(".<locals>", "()").split(".")
    free = [name for name in (*like.co_freevars, *extra_names) if name != "__class__"]
    outermost = scopes[0].removesuffix("()") if scopes else like.co_name
    statement: Any = ast.copy_location(ast.Expr(_bare(node)), node) if isinstance(node, ast.Lambda) else _bare(node)
    for scope in reversed(scopes):
        is_class = not scope.endswith(("()", ">"))
        (around,) = ast.parse("class C: pass" if is_class else "def f(): pass").body
        vars(around).update(name=scope.removesuffix("()"), body=[statement])
        statement = around
    module: Any = ast.parse(f"def f({', '.join(free)}): global name")
    declaration = module.body[0].body[0]
    declaration.names = [outermost]
    module.body[0].body = [statement] if outermost in free else [declaration, statement]
    flags = like.co_flags & __future__.annotations.compiler_flag
    with _quietly():
        code = compile(module, like.co_filename, "exec", flags, dont_inherit=True)
    for _ in range(len(scopes) + 2):
        code = _inner(code)[0]
    return code.replace(co_qualname=like.co_qualname)


def _bare(node: Any) -> Any:
    """Without the parts that are evaluated where it is defined."""
    node, given = copy.copy(node), node.args
    node.args = ast.arguments(
        posonlyargs=[*map(_bare_parameter, given.posonlyargs)],
        args=[*map(_bare_parameter, given.args)],
        vararg=_bare_parameter(given.vararg),
        kwonlyargs=[*map(_bare_parameter, given.kwonlyargs)],
        kw_defaults=[None] * len(given.kwonlyargs),
        kwarg=_bare_parameter(given.kwarg),
        defaults=[],
    )
    vars(node).update(decorator_list=[], returns=None, type_params=[])
    return node


def _bare_parameter(parameter: ast.arg | None) -> Any:
    return parameter and ast.copy_location(ast.arg(parameter.arg), parameter)
