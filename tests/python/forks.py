"""Runs a function in a forked child, which must not hang."""

import os
import signal
import traceback

import pytest

PATIENCE_SECONDS = 30

ignores_fork_warnings = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def assert_child_succeeds(function):
    if (child := os.fork()) == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(PATIENCE_SECONDS)
            function()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code != -signal.SIGALRM, "the child hung"
    assert code == 0
