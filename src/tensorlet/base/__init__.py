"""What every other package needs, and that knows nothing of tensors."""

import os
import time

TENSORFLOW_VERSION = "2.22.0"
"""The release whose names, interface and answers Tensorlet follows."""
PACKAGE = os.path.dirname(os.path.dirname(__file__))
"""The folder of Tensorlet's source."""
STARTED = time.time()
"""When this process began to load it."""
