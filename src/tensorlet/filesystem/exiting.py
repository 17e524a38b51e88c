"""Lets remote files be written while the interpreter exits."""

from __future__ import annotations

import atexit
import sys
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any

from tensorlet.base import errors, locks

_unfinished: weakref.WeakKeyDictionary[Any, Callable[[Any], None]] = weakref.WeakKeyDictionary()


def finish_at_exit(file: Any, finish: Callable[[Any], None]) -> None:
    """Calls `finish(file)` if the file is still alive then. Later ones go first, as they may write to earlier ones."""
    _unfinished[file] = finish
    _register()


@cache
def _register() -> None:
    """This comes after the first connection, so `_finish_all` runs before the libraries close theirs."""
    atexit.register(_finish_all)
    locks.after_fork(_unfinished.clear)


def _finish_all() -> None:
    for file, finish in list(_unfinished.items())[::-1]:
        try:
            finish(file)
        except errors.OpError as error:
            print(error, file=sys.stderr)


class Threadless(ThreadPoolExecutor):
    """Pools take no work once the main thread has ended, but an event loop needs one to look up a host's name."""

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future.set_result(function(*arguments, **options))
        except Exception as error:
            future.set_exception(error)
        return future
