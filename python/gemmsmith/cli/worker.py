"""Runs GPU work in a child process, so that a kernel's fault or hang cannot end the command."""

import functools
import multiprocessing
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NamedTuple

from gemmsmith.calls.device import Device


class Outcome(NamedTuple):
    value: Any = None
    error: str | None = None


class Worker:
    """Starts on first use, and again after a fault, which may leave a GPU's context unusable."""

    def __init__(self, which: int | str, library: Path, timeout: float) -> None:
        self._device, self._timeout = (which, library), timeout
        self._process: BaseProcess | None = None

    def run(self, function: Callable[..., Any], *arguments: Any) -> Outcome:
        """Calls `function(device, *arguments)` in the worker process."""
        if self._process is None:
            context = multiprocessing.get_context("spawn")  # a GPU's runtime does not survive fork
            self._pipe, other = context.Pipe()
            self._process = context.Process(target=_serve, args=(other, *self._device), daemon=True)
            self._process.start()
            other.close()
        process = self._process
        try:
            self._pipe.send((function, arguments))
            is_done = self._pipe.poll(self._timeout)
            late = Outcome(error=f"not done in {self._timeout:g} s")
            outcome: Outcome = self._pipe.recv() if is_done else late
        except (EOFError, OSError):
            process.join(5)
            outcome = Outcome(error=f"the process ended with status {process.exitcode}")
        if outcome.error and not outcome.error.startswith(AssertionError.__name__):
            self.close()
        return outcome

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            process.join(5)


def _serve(pipe: Connection, which: int | str, library: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command ends its workers itself
    device = functools.cache(lambda: Device(which, library))
    while True:
        try:
            function, arguments = pipe.recv()
        except EOFError:
            return
        try:
            pipe.send(Outcome(function(device(), *arguments)))
        except Exception as error:
            pipe.send(Outcome(error=f"{type(error).__name__}: {str(error).strip()[:2000]}"))
