"""Locks for what all threads share, in a process that may fork at any time."""

import os
import threading


def fork_safe_lock() -> "threading.RLock":
    """A fork waits for it, so a child never finds it held or its work half done."""
    lock = threading.RLock()
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )
    return lock
