"""The line that `progress=True` shows."""

import sys
import time

QUIET_SECONDS = 1.0


class ProgressLine:
    """Writes to stderr once a pass has taken a second: in place on a terminal, else in lines."""

    def __init__(self) -> None:
        self.start("")

    def start(self, title: str) -> None:
        self._title = title
        self._due = time.monotonic() + QUIET_SECONDS
        self._is_shown = False

    def __call__(self, done: int, total: int) -> None:
        if time.monotonic() < self._due:
            return
        self._is_shown = sys.stderr.isatty()
        self._due = time.monotonic() + QUIET_SECONDS * (0.1 if self._is_shown else 10)
        text = f"tilespill: {self._title}, tile {done:,} of {total:,}"
        print(text, end="\r" if self._is_shown else "\n", file=sys.stderr, flush=True)

    def finish(self) -> None:
        if self._is_shown:
            print("\033[K", end="", file=sys.stderr, flush=True)
        self._is_shown = False
