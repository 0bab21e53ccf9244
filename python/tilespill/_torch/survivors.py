"""Finds the lines whose autograd graphs outlive their steps.

A graph whose backward pass has run is a few kilobytes, far below the noise of any count of bytes.
So some steps are traced whether or not memory has grown.
"""

import gc
import linecache
from collections import defaultdict

from tilespill._torch.lines import Line, UserCode
from tilespill._torch.tracer import Token, Tracer
from tilespill.lowlevel import Finding

PERIOD = 7  # A prime, so that it meets what is done every 2, 10 or 100 steps.
WITNESSES = 4  # Steps that must each have left a graph at one line.
YOUNG_STEPS = 2  # A loop's variables hold a graph until the next step replaces them.
MOST_OLD_TRACERS = 16


class Survivors:
    """`steps` is how long a graph must have lived. `own` is a file of the user's."""

    def __init__(self, steps: int, own: str) -> None:
        self._steps = steps
        self._code = UserCode(own)
        self._step = 0  # The one in progress.
        self._traces_until = 0
        self._tracers: dict[int, Tracer] = {}  # By step.
        self._reported: set[Line] = set()
        self._trace()

    def close(self) -> None:
        if self._step in self._tracers:
            self._tracers[self._step].stop()

    def step(self, *, has_grown: bool) -> list[Finding]:
        self.close()
        self._step += 1
        probe = self._step - YOUNG_STEPS
        is_suspect = probe in self._tracers and bool(self._keeps(probe)) and probe % PERIOD == 0
        if has_grown or is_suspect:
            self._traces_until = self._step + WITNESSES - is_suspect
        findings = self._judge() if self._step - self._steps in self._tracers else []
        if self._step % PERIOD == 0 or self._step < self._traces_until:
            self._trace()
        return findings

    def _trace(self) -> None:
        self._tracers[self._step] = Tracer(self._code)
        self._tracers[self._step].start()

    def _keeps(self, step: int) -> list[Token]:
        """What a step has left at lines not yet reported. With nothing, it is forgotten."""
        ends = [each for each in self._tracers[step].ends() if each.lines[0] not in self._reported]
        if not ends:
            del self._tracers[step]
        return ends

    def _judge(self) -> list[Finding]:
        if self._leaks():
            gc.collect()  # What only Python's own cycles hold would have gone in time.
        leaks = self._leaks()
        self._reported.update(leaks)
        old = [step for step in self._tracers if self._step - step >= self._steps]
        for step in old[:-MOST_OLD_TRACERS]:
            del self._tracers[step]
        return list(leaks.values())

    def _leaks(self) -> dict[Line, Finding]:
        left: dict[Line, dict[int, Token]] = defaultdict(dict)
        for step in [each for each in self._tracers if self._step - each > YOUNG_STEPS]:
            for token in self._keeps(step):
                left[token.lines[0]][step] = token
        return {
            line: _finding(tokens[max(tokens)], self._step - min(tokens))
            for line, tokens in left.items()
            if len(tokens) >= WITNESSES and self._step - min(tokens) >= self._steps
        }


def _finding(token: Token, age: int) -> Finding:
    line, *callers = token.lines
    if token.continues:
        cure = (
            "Each step's graph is joined to that of the step before. If this line keeps a score, "
            "add the .item() or .detach() of its term; if it makes a recurrent state, detach that "
            "between steps."
        )
    elif token.writes_a_part:
        cure = (
            "This line writes in place to a part of a tensor. Where the graph has saved other "
            "parts of it, the graph holds itself, and only a backward pass frees it. If this is a "
            "metric, compute it under torch.no_grad(), or detach its input."
        )
    else:
        cure = (
            f"Something keeps the tensor that this line {'makes' if token.is_made_here else 'uses'}"
            ", such as a list. Keep its .detach() or .item() instead."
        )
    parts = [
        f"Autograd graphs are piling up, and one has lived for {age} steps. They end at",
        *_quoted("  ", line),
        *(part for caller in callers for part in _quoted("  called from ", caller)),
        f"{cure} Do not detach the loss that you call backward() on: that ends the learning.",
    ]
    return Finding(kind="graph", name=str(line), message="\n".join(parts))


def _quoted(lead: str, line: Line) -> list[str]:
    source = linecache.getline(*line).strip()
    return [f"{lead}{line}", *([f"    {source}"] if source else [])]
