"""A stand-in for programs that say `import tensorflow`: `python -m tensorlet.dropin script.py`, or `install()`."""

import os as _os
import sys as _sys

from tensorlet.base import stand_in as _stand_in
from tensorlet.dropin import _finder

__all__ = ["install"]

_STARTUP = _os.path.join(_os.path.dirname(_os.path.abspath(__file__)), "_startup")
_FORCED_IN = "TENSORLET_DROPIN_FORCED_IN"
"""Holds the `sys.prefix` of the one Python environment whose real TensorFlow is to be hidden from child processes."""


def install(*, force: bool = False) -> bool:
    """Makes `import tensorflow` give Tensorlet, in this process and in the Python processes that it starts.

    Where a real TensorFlow is installed, this does nothing and returns False, unless `force` is True.
    """
    finder = _the_finder()
    if _finder.real_is_imported():
        if force:
            raise RuntimeError("The real TensorFlow is imported already. Call install() before `import tensorflow`.")
        return False
    finder.forced |= force
    if not finder.stands_in():
        return False
    if finder not in _sys.meta_path:
        _sys.meta_path.insert(0, finder)
    folders = _os.environ.get("PYTHONPATH", "")
    if _STARTUP not in folders.split(_os.pathsep):
        _os.environ["PYTHONPATH"] = _STARTUP + (_os.pathsep + folders if folders else "")
    if force:
        _os.environ[_FORCED_IN], _stand_in.chosen = _sys.prefix, True
    return True


def _the_finder() -> _finder.Finder:
    return next((one for one in _sys.meta_path if isinstance(one, _finder.Finder)), None) or _finder.Finder()


def _take_over() -> None:
    """Called by the installed `tensorflow.py`, which turns into the stand-in. Other threads may hold it already."""
    from importlib.util import module_from_spec

    finder, module = _the_finder(), _sys.modules["tensorflow"]
    if finder not in _sys.meta_path:
        _sys.meta_path.insert(0, finder)
    spec = finder.find_spec("tensorflow")
    assert spec is not None
    made = module_from_spec(spec)
    module.__class__ = type(made)
    vars(module).update(vars(made))
    finder.exec_module(module)


def _install_in_child() -> None:
    install(force=_os.environ.get(_FORCED_IN) == _sys.prefix and not _finder.real_is_imported())
