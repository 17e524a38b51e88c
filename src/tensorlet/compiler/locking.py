"""The one lock under which plans are prepared and code is compiled."""

import os
import threading

planning = threading.RLock()

if hasattr(os, "register_at_fork"):  # a child forked halfway through would inherit this lock and LLVM's, held for ever
    os.register_at_fork(before=planning.acquire, after_in_parent=planning.release, after_in_child=planning.release)
