"""Works out what each branch and loop assigns, and which of that is used afterwards."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tensorlet.objects.autograph.frames import ATTRIBUTE, EVERY_KEY, KEY, KEY_IN, Construct, Path
from tensorlet.objects.autograph.jumps import ITEM, Guard, jumps_in

Names = frozenset[str]
_NONE: Names = frozenset()
_COLLECTING = frozenset({"append", "appendleft", "extend", "insert", "pop", "popleft"})


class Mentions:
    """The variables of one scope that some code reads and writes. `owner` is the class that private names are in."""

    def __init__(self, owner: str, *nodes: Any) -> None:
        self.owner = owner
        self.reads: set[str] = set()
        self.writes: set[str] = set()
        self.named: set[str] = set()
        """Written by `:=`."""
        self.declared: set[str] = set()
        """`global` or `nonlocal`."""
        self.globals: set[str] = set()
        self.paths: dict[Path, None] = {}
        """The attributes and items that are assigned."""
        self.closures: list[tuple[int, set[str]]] = []
        """The line of each inner function, and what it reads."""
        self.assigners: dict[str, set[str]] = {}
        """What each inner function assigns through `nonlocal` or `global`."""
        self.collects = False
        """Whether it adds something other than a constant to a list, or takes from one."""
        self._scan(nodes)

    def _name(self, name: str) -> str:
        private = name.startswith("__") and not name.endswith("__") and self.owner.lstrip("_")
        return f"_{private}{name}" if private else name

    def _scan(self, node: Any) -> None:
        match node:
            case ast.Name():
                name, use = self._name(node.id), type(node.ctx)
                if use is not ast.Store and name not in self.named:
                    self.reads.add(name)
                if use is not ast.Load:
                    self.writes.add(name)
            case list() | tuple():
                for item in node:
                    self._scan(item)
            case ast.Attribute() | ast.Subscript():
                if type(node.ctx) is not ast.Load and (path := self._path(node, last=True)):
                    self.paths[path] = None
                self._scan([node.value, getattr(node, "slice", None)])
            case ast.Call():
                if getattr(node.func, "attr", None) in _COLLECTING:
                    self.collects |= "pop" in node.func.attr or not all(type(x) is ast.Constant for x in node.args)  # type: ignore[attr-defined]
                self._scan([node.func, node.args, node.keywords])
            case ast.Constant() | ast.AnnAssign(value=None):
                pass
            case ast.AugAssign(target=ast.Name()):
                self.reads.add(self._name(node.target.id))  # type: ignore[union-attr]
                self._scan([node.target, node.value])
            case ast.NamedExpr():
                self._scan([node.value, node.target])
                self.named.add(self._name(node.target.id))
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda() | ast.ClassDef():
                self._scan_definition(node)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                inner = Mentions(self.owner, *ast.iter_child_nodes(node))
                self._scan(node.generators[0].iter)
                self.reads |= inner.reads - (inner.writes - inner.named)
                self.writes |= inner.named
                self.collects |= inner.collects
                if isinstance(node, ast.GeneratorExp):
                    self.closures.append((node.lineno, inner.reads - inner.writes))
            case ast.Global() | ast.Nonlocal():
                self.declared.update(map(self._name, node.names))
                self.globals.update(node.names if isinstance(node, ast.Global) else ())
            case ast.alias():
                self.writes.add(self._name(node.asname or node.name.partition(".")[0]))
            case ast.AST():
                if isinstance(bound := getattr(node, "name", None) or getattr(node, "rest", None), str):
                    self.writes.add(self._name(bound))  # by `except` or a pattern
                self._scan([getattr(node, field, None) for field in node._fields])

    def _scan_definition(self, node: Any) -> None:
        is_class = isinstance(node, ast.ClassDef)
        inner = Mentions(node.name if is_class else self.owner, node.body)
        own = set() if is_class else {self._name(x.arg) for x in ast.walk(node.args) if isinstance(x, ast.arg)}
        free = inner.reads - own - (inner.writes - inner.declared)
        self.reads |= free
        self.closures.append((node.lineno, free))
        self._scan([getattr(node, field, None) for field in ("decorator_list", "args", "bases", "keywords")])
        if not isinstance(node, ast.Lambda):
            self.writes.add(self._name(node.name))
            self.assigners[self._name(node.name)] = inner.writes & inner.declared

    def _path(self, node: Any, last: bool = False) -> Path | None:
        if isinstance(node, ast.Name):
            return Path(self._name(node.id))
        if not isinstance(node, ast.Attribute | ast.Subscript) or not (above := self._path(node.value)):
            return None
        match node:
            case ast.Attribute():
                return above.then(ATTRIBUTE, self._name(node.attr))
            case ast.Subscript(slice=ast.Constant(value=key)):
                return above.then(KEY, key)
            case ast.Subscript(slice=ast.Name(id=name)):
                return above.then(KEY_IN, self._name(name))
        return above.then(EVERY_KEY, None) if last else None


class _Targets(NamedTuple):
    """What is live where jumps lead. `always` is live on every way out, as what a `finally` reads is."""

    always: Names
    caught: Names = _NONE
    """Live if there is an exception."""
    after_break: Names = _NONE
    after_continue: Names = _NONE

    def of(self, kinds: Iterable[type]) -> Names:
        live: dict[type, Names] = {ast.Break: self.after_break, ast.Continue: self.after_continue}
        return _NONE.union(*(live.get(kind, _NONE) for kind in kinds))


def _is_endless(loop: ast.stmt) -> bool:
    if "maximum_iterations" in [given.arg for given in getattr(getattr(loop, "options", None), "keywords", ())]:
        return False
    return isinstance(loop, ast.While) and isinstance(loop.test, ast.Constant) and bool(loop.test.value)


class Liveness:
    """The `Construct` of each `if`, guard and loop of a function. A variable is live if its value may yet be read."""

    def __init__(self, body: Sequence[ast.stmt], owner: str) -> None:
        self._owner = owner
        self._known: dict[ast.AST, Mentions] = {}
        self.uses = Mentions(owner, body)
        self.sites: dict[ast.stmt, Construct] = {}
        self._block(body, _NONE, _Targets(frozenset(self.uses.declared)))

    def _uses(self, node: ast.AST) -> Mentions:
        return self._known.get(node) or self._known.setdefault(node, Mentions(self._owner, node))

    def _before(self, node: ast.AST | None, after: Names) -> Names:
        return after if node is None else after - self._uses(node).writes | self._uses(node).reads

    def _block(self, block: Sequence[ast.stmt], live: Names, targets: _Targets) -> Names:
        for statement in reversed(block):
            live = self._statement(statement, live, targets)
        return live

    def _statement(self, node: ast.stmt, after: Names, targets: _Targets) -> Names:
        match node:
            case ast.If():
                sides = self._block(node.body, after, targets) | self._block(node.orelse, after, targets)
                self._note(node, sides, targets, after)
                return self._before(node.test, sides)
            case Guard():
                before = self._block(node.body, after, targets)
                self._note(node, before, targets, after)
                return before
            case ast.For() | ast.While():
                return self._loop(node, after, targets)
            case ast.With():
                live = self._block(node.body, after, targets)
                for item in reversed(node.items):
                    live = self._before(item, live)
                return live
            case ast.Try() | ast.TryStar():
                final = self._block(node.finalbody, _NONE, targets)
                onward = self._block(node.finalbody, after | targets.of(jumps_in([node])), targets)
                final |= onward & Mentions(self._owner, node.finalbody).writes
                targets, after = targets._replace(always=targets.always | final), after | final
                caught = _NONE.union(*(self._clause(x.body, x.type, x.name, after, targets) for x in node.handlers))
                after = self._block(node.orelse, after, targets) | caught
                return self._block(node.body, after, targets._replace(caught=targets.caught | caught)) | caught
            case ast.Match():
                cases = [
                    self._before(x.pattern, self._clause(x.body, x.guard, None, after, targets)) for x in node.cases
                ]
                return self._before(node.subject, after.union(*cases))
            case ast.Break() | ast.Continue() | ast.Return() | ast.Raise():
                return self._before(node, targets.of([type(node)]) | targets.always)
        return self._before(node, after)

    def _clause(self, body: Any, test: Any, binds: str | None, after: Names, targets: _Targets) -> Names:
        return self._before(test, self._block(body, after, targets) - {binds})

    def _loop(self, node: ast.For | ast.While, after: Names, targets: _Targets) -> Names:
        """Two passes are enough: the first finds what an iteration reads of the one before."""
        test = getattr(node, "test", None)
        otherwise = self._block(node.orelse, after, targets)
        at_exit = _NONE if _is_endless(node) else otherwise
        head = self._before(test, at_exit)
        options = self._before(getattr(node, "options", None), _NONE)
        for _ in range(2):
            inside = self._block(node.body, head, targets._replace(after_break=after, after_continue=head))
            head = self._before(test, at_exit | inside) | options
        kinds = jumps_in(node.body)
        site = self._note(node, head, targets, head | at_exit | inside)
        self.sites[node] = site._replace(
            after_break=after if ast.Break in kinds else _NONE,
            at_exit=at_exit,
            stops=bool(kinds - {ast.Continue}),
            is_endless=_is_endless(node),
            only_returns=_is_endless(node) and ast.Break not in kinds,
            test_assigns=bool(test and self._assigned(self._uses(test))),
        )
        return head if test else self._before(node.iter, head)  # type: ignore[union-attr]

    def _assigned(self, uses: Mentions) -> set[str]:
        """What some code assigns, itself or through the inner functions that it names."""
        return uses.writes.union(*(self.uses.assigners.get(name, ()) for name in uses.reads))

    def _note(self, node: Any, before: Names, targets: _Targets, onward: Names) -> Construct:
        parts = [*node.body, *(node.orelse if isinstance(node, ast.If) else ())]
        uses = Mentions(self._owner, parts, node.test if isinstance(node, ast.While) else None)
        uses.writes = self._assigned(uses)
        paths = [Path(name) for name in sorted(uses.writes - {ITEM})]
        for path in uses.paths:
            if path.root in before:
                paths += path.within(uses.writes)
        captured = targets.caught.union(*(names for line, names in self.uses.closures if line < node.lineno))
        live = onward, targets.after_break, targets.after_continue, targets.always, captured
        self.sites[node] = site = Construct(tuple(dict.fromkeys(paths)), *live, frozenset(uses.reads), uses.collects)
        return site
