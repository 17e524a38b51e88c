"""When a plan folds weights again after they have been assigned.

Folding pays for itself over many calls, and weights that change between calls must not be folded each time. The choice
goes by counts of calls and never by the clock, so that a program gives the same bits on every run.
"""

from __future__ import annotations

from collections.abc import Collection

from tensorlet.core.resources import Variable

_AT_ONCE = 2
"""How many times a plan that only predicts folds changed weights on its very next call."""
_FIRST_WAIT, _LONGEST_WAIT = 32, 4096
"""After that, how many calls the weights must stay unchanged for. The wait grows whenever a fold is spoilt."""


class Refolding:
    def __init__(self) -> None:
        self.restless: set[Variable] = set()
        """The variables that have changed while the plan had them folded."""
        self.calls_left = 0
        """If not 0, the restless variables are inputs, for this many more calls at least."""
        self._spoilt, self._wait = 0, _FIRST_WAIT // 4
        self._seen: list[tuple[Variable, int | None]] = []

    def spoilt(self, changed: Collection[Variable], is_training: bool) -> None:
        self.restless.update(changed)
        self._spoilt += 1
        if self.calls_left or is_training or self._spoilt > _AT_ONCE:
            self._wait = min(self._wait * 4, _LONGEST_WAIT)
            self._watch()

    def has_settled(self) -> bool:
        """Counts a call, and says whether the time has come to fold everything."""
        if self.calls_left > 1:
            self.calls_left -= 1
        elif self._seen and all(variable.thaws == thaws for variable, thaws in self._seen):
            self.calls_left = 0
        else:
            self._watch()
        return not self.calls_left

    def _watch(self) -> None:
        self._seen = [(variable, variable.freeze()) for variable in self.restless if is_worth_refolding(variable)]
        self.calls_left = self._wait


def is_worth_refolding(variable: Variable) -> bool:
    """A scalar, such as a learning rate or a step, gains nothing."""
    return variable.shape.rank != 0
