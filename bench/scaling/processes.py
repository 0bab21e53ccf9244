"""Two processes, each on a core, that work alone or as MPI ranks. Run as a module, it is one."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import Any

from bench.scaling.cases import Case
from bench.scaling.trials import Setup, Trial
from tilespill._native import library
from tilespill.lowlevel import Ranks

START_SECONDS = 120


class Processes:
    def __init__(self, connections: Sequence[Connection], *, has_mpi: bool) -> None:
        self._connections = connections
        self.has_mpi = has_mpi

    def open(self, case: Case, cores: Sequence[int], *, together: bool) -> None:
        self._ask([("open", together, case, Setup("cpu", [core])) for core in cores])

    def step(self, *, together: bool) -> list[float]:
        return self._ask([("step", together)] * 2)

    def gradient(self) -> Any:
        """That of the ranks."""
        return self._ask([("gradient", True)] * 2)[0]

    def _ask(self, requests: Sequence[object]) -> list[Any]:
        for connection, request in zip(self._connections, requests, strict=True):
            connection.send(request)
        return [connection.recv() for connection in self._connections]


def _launcher() -> list[str]:
    """Empty where there is no MPI."""
    words = shlex.split(os.environ.get("MPIRUN", "mpirun"))
    is_built = any(Path(library.locate()).parent.glob("libtilespill-mpi.so*"))
    if not (words and is_built and shutil.which(words[0])):
        return []
    return [*words, "-n", "2", "--oversubscribe", "--bind-to", "none", "--allow-run-as-root"]


@contextmanager
def start() -> Iterator[Processes]:
    """They wait on a socket between steps, since a rank that waits in MPI keeps its core busy."""
    launcher = _launcher()
    with ExitStack() as stack:
        address = f"{stack.enter_context(tempfile.TemporaryDirectory())}/socket"
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(address)
        listener.listen()
        listener.settimeout(START_SECONDS)
        command = [sys.executable, "-m", __name__, address]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        for words in [[*launcher, *command, "mpi"]] if launcher else [command, command]:
            stack.enter_context(subprocess.Popen(words, stdin=subprocess.DEVNULL, env=environment))
        connections = [
            stack.enter_context(Connection(listener.accept()[0].detach())) for _ in range(2)
        ]
        yield Processes(sorted(connections, key=Connection.recv), has_mpi=bool(launcher))


def _serve(connection: Connection, ranks: Ranks | None) -> None:
    trials: dict[bool, Trial] = {}
    connection.send(ranks.own if ranks else 0)
    try:
        while True:
            verb, together, *order = connection.recv()
            if verb == "open":
                trials[together] = Trial(order[0], order[1], ranks if together else None)
            connection.send(None if verb == "open" else getattr(trials[together], verb)())
    except EOFError:
        for trial in trials.values():
            trial.context.close()
        if ranks:
            ranks.close()


if __name__ == "__main__":
    _serve(Client(sys.argv[1]), Ranks.world() if sys.argv[2:] else None)
