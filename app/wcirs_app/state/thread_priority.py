"""Keep the threads that run a model from delaying the window."""

import os
import sys


def lower_thread_priority() -> None:
    """Lower the calling thread's priority so that the window stays responsive.

    On Linux the nice value is per thread and is inherited by new threads. Windows boosts the
    foreground thread by itself.
    """
    if sys.platform == "linux":
        os.nice(15)
