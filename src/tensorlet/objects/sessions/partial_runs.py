"""A run whose feeds arrive, and whose fetches are taken, over several calls. No node runs twice."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorlet.base import cancellation, locks
from tensorlet.core.arrays import invalid
from tensorlet.graph.form import Function, Node, Output
from tensorlet.graph.pruning import prune
from tensorlet.graph.v1.editing import reachable
from tensorlet.objects.graphs.symbolic import Operation, SymbolicTensor
from tensorlet.objects.sessions.runner import Runner
from tensorlet.runtime.plan.plans import Plan


class PartialRun:
    def __init__(
        self,
        runner: Runner,
        feeds: Sequence[SymbolicTensor],
        fetches: Sequence[SymbolicTensor],
        targets: Sequence[Operation] = (),
    ) -> None:
        if not fetches and not targets:
            raise invalid("Must specify at least one target to fetch or execute.")
        whole, bound = runner.function(feeds, fetches, targets), dict(runner.graph._bound)
        whole.inputs += bound
        self._runner, self._whole = runner, prune(whole)
        self._feeds = dict(zip(feeds, self._whole.inputs))
        self._fetches = dict(zip(fetches, self._whole.outputs))
        self._targets = {target: self._whole.graph.nodes.get(target.name) for target in targets}
        self._values: dict[Output, Any] = dict(zip(self._whole.inputs[len(feeds) :], bound.values()))
        """What has been fed, and what has been computed that a later call may need."""
        self._used: set[Any] = set()
        self._done: set[Node] = set()
        self._lock = locks.new()

    @property
    def finished(self) -> bool:
        return len(self._used) == len(self._feeds) + len(self._fetches) + len(self._targets)

    def run(
        self,
        feeds: Sequence[SymbolicTensor],
        values: Sequence[Any],
        fetches: Sequence[SymbolicTensor],
        targets: Sequence[Operation] = (),
    ) -> list[Any]:
        """A call that is refused changes nothing."""
        with (
            self._lock,
            cancellation.CancelToken(None, self._runner.closing, cancellation.current.get()).entered() as token,
        ):
            token.check()
            if self.finished:
                raise invalid("Must run 'setup' before performing partial runs!")
            uses: list[Any] = [*(("feed", x) for x in feeds), *(("fetch", x) for x in (*fetches, *targets))]
            for role, element in uses:
                if element not in (self._feeds if role == "feed" else self._fetches.keys() | self._targets.keys()):
                    raise invalid(f"The {role} {element.name} was not specified in partial_run_setup.")
                if (role, element) in self._used:
                    raise invalid(f"The {role} {element.name} has already been used in this partial run.")
            known = self._values | {self._feeds[feed]: _kept(value) for feed, value in zip(feeds, values)}
            outputs = [self._fetches[fetch] for fetch in fetches]
            self._step(known, outputs, [node for target in targets if (node := self._targets[target])])
            self._used.update(uses)
            return [self._values[output] for output in outputs]

    def _step(self, known: dict[Output, Any], outputs: list[Output], targets: list[Node]) -> None:
        targets = [node for node in targets if node not in self._done]
        ends = [*(output.node for output in outputs if output not in known), *targets]
        needed = reachable(ends, lambda node: [*(s.node for s in node.inputs if s not in known), *node.control])
        for feed, argument in self._feeds.items():
            if argument.node in needed:
                raise invalid(
                    f"A fetch can't be computed from the feeds that have been fed so far: {feed.name} is due."
                )
        rest = [node for node in self._whole.graph.nodes.values() if node not in needed and node not in self._done]
        later = [*(source for node in rest for source in node.inputs), *self._fetches.values()]
        kept = [s for s in later if s.node in needed and not s.node.is_ref(s.port) and "Switch" not in s.node.op]
        wanted = list(dict.fromkeys([*outputs, *kept]))
        function = Function("partial_run", self._whole.graph, list(known), wanted, targets)
        results = Plan(function, self._runner.environment).run(list(known.values()))
        self._values = known | dict(zip(wanted, results))
        self._done.update(needed)
        for node in rest:
            node.control = [earlier for earlier in node.control if earlier not in needed]


def _kept(value: Any) -> Any:
    return value.copy() if hasattr(value, "flags") else value
