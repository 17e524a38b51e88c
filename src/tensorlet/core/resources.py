"""State that outlives a call: variables, and the container in which ops find resources by name."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from tensorlet.base import errors, interrupts, locks, pickles
from tensorlet.base.binary import is_unshared
from tensorlet.base.settings import Changes
from tensorlet.core.dtypes import DType
from tensorlet.core.residents import Resident
from tensorlet.core.shapes import TensorShape

T = TypeVar("T")


@pickles.stable
class Resource:
    """What a tensor of dtype `resource` holds. Kernels pass the object itself, not an array."""

    name: str = ""
    pickles = False
    """Whether a pickled model takes it along. Any other is made anew in the copy."""
    is_fleeting = False
    """Whether many come and go, as iterators do, so that a plan is not made for each."""

    def lasting_content(self) -> Sequence[np.ndarray] | None:
        """All that compiled code may hold of it, for the compile cache to know it by. None if that is not settled."""
        return None


class _Absent:
    """Stands in for a variable's `value`: fetches it if only a GPU has it, or waits for an update in place to end.

    The updating thread waits for nothing meanwhile, so this cannot deadlock.
    """

    def __get__(self, variable: Any, _: Any) -> Any:
        while variable is not None and (value := vars(variable).get("value", self)) is self:
            if (resident := variable.resident) is not None:
                return resident.host()
            if variable.lock.acquire(blocking=False):  # so no other thread is going to put it back
                try:
                    if "value" not in vars(variable) and variable.resident is None:
                        message = f"Variable {variable.name} is being updated, or was when this process was forked"
                        raise errors.FailedPreconditionError(None, None, message)
                finally:
                    variable.lock.release()
            time.sleep(2e-5)
        return self if variable is None else value


class Variable(Resource):
    """The storage of a resource variable or a version 1 reference variable.

    Every read is a snapshot: the array is replaced, or written to only while nothing else refers to it (`take`). While
    a variable is `frozen`, compiled code may hold it as a constant. It starts so, and any change thaws it.
    """

    value: Any = _Absent()
    """The content on the host."""
    resident: Resident | None = None
    """The content on a GPU: the only copy if `value` is absent, and otherwise valid if it came from that array."""
    thaws = 0
    """How often it has thawed, so 0 until its first value changes."""
    pickles = True

    def __init__(self, name: str, dtype: DType, shape: TensorShape, value: np.ndarray | None = None) -> None:
        self.name, self.dtype, self.shape = name, dtype, shape
        self.value = value
        self.frozen = True
        self.lock = locks.new()

    def __getstate__(self) -> dict[str, Any]:
        with self.lock:
            kept = {key: value for key, value in vars(self).items() if key not in ("lock", "resident")}
            return {**kept, "value": self.value}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields, lock=locks.new(), thaws=fields.get("thaws", int(not fields["frozen"])))

    def read(self) -> np.ndarray:
        value = self.value
        if value is None:
            raise errors.FailedPreconditionError(None, None, f"Attempting to use uninitialized variable {self.name}")
        return value

    @property
    def initialized(self) -> bool:
        return self.resident is not None or self.value is not None

    def write(self, value: np.ndarray | Resident | None) -> None:
        """Takes `value` as the new content; the caller must not change it afterwards."""
        interrupts.before_change()
        with self.lock:
            if self.frozen and self.initialized:
                self.thaw()
            if type(value) is Resident:
                self.resident = value.copy() if value.outside else value
                vars(self).pop("value", None)
            else:
                self.value, self.resident = value, None

    def held(self) -> Any:
        """The content with nothing moved: on a GPU if one has it."""
        resident = self.resident
        if resident is not None and vars(self).get("value", resident.known) is resident.known:
            return resident
        return self.value

    def mirror(self, held: Any, copy: Resident) -> None:
        """Keeps a GPU's copy of what was `held`, unless that has changed. It never waits, so it cannot deadlock."""
        if self.lock.acquire(blocking=False):
            try:
                if self.held() is held:
                    copy.known = held.known if type(held) is Resident else held
                    self.resident = copy
            finally:
                self.lock.release()

    def take(self) -> np.ndarray | None:
        """The array, to be changed in place, unless anything else shares it. Hold the lock, and set `value` soon.

        Ctrl-C can strike on entering any Python function, so a `finally` that sets it should call none before.
        """
        if self.resident is not None:
            return None
        interrupts.before_change()
        box = [self.value]
        del self.value
        try:
            if is_unshared(box):
                self.thaw()
                return box[0]
        except BaseException:  # Ctrl-C
            self.value = box[0]
            raise
        self.value = box[0]
        return None

    def put_back(self, array: np.ndarray) -> None:
        self.thaw()
        self.value = array

    def thaw(self) -> None:
        """Comes before the change, so that a variable which is still frozen has given every reader the same value."""
        if self.frozen:
            self.frozen = False
            self.thaws += 1
            Changes.count = Changes.for_c[0] = Changes.count + 1  # Ctrl-C could strike in a call of `note`

    def freeze(self) -> int | None:
        """Gives `thaws`, which stays the same for as long as the value does. None if another thread is changing it."""
        thaws = self.thaws
        if self.frozen:
            return thaws
        if not self.lock.acquire(blocking=False):
            return None
        try:
            self.frozen = True
            return self.thaws
        finally:
            self.lock.release()


def initialized(items: Iterable[Any]) -> frozenset[Resource]:
    """Those that are variables with a value, or tables that have been filled for good."""
    return frozenset(item for item in items if isinstance(item, Resource) and getattr(item, "initialized", False))


def locks_of(variables: Iterable[Variable]) -> list[Any]:
    """In the one order in which a thread may take several."""
    return sorted({variable.lock for variable in variables}, key=id)


owners: WeakValueDictionary[int, Any] = WeakValueDictionary()
"""The `tf.Variable` of each handle that has one, by the handle's identity."""


@pickles.stable
class Resources:
    """The resources and per-node state of one session or loaded model."""

    def __init__(self) -> None:
        self._items: dict[Hashable, Any] = {}
        self._lock = locks.new()

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return {"_items": {key: item for key, item in self._items.items() if getattr(item, "pickles", False)}}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields, _lock=locks.new())

    def get(self, key: Hashable, create: Callable[[], T]) -> T:
        """Returns the item under `key`, creating it on first use."""
        with self._lock:
            if key not in self._items:
                self._items[key] = create()
            return self._items[key]

    def items(self) -> list[tuple[Hashable, Any]]:
        with self._lock:
            return list(self._items.items())

    def values(self) -> list[Any]:
        with self._lock:
            return list(self._items.values())

    def clear(self) -> None:
        self._items = {}
