"""Runs functions in another process, since a GPU fault ends all further work in its own."""

import faulthandler
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

_SPAWN = multiprocessing.get_context("spawn")
_running = None  # in a worker's process: whose code it runs


def blame(name: str) -> None:
    """Called in a worker: a crash from here on is `name`'s."""
    _running.value = name.encode()


def _set_up(running: Any) -> None:
    global _running
    _running = running


def _watched(seconds: int, function: Callable, *arguments: Any) -> Any:
    faulthandler.dump_traceback_later(seconds, exit=True)  # also ends a hung kernel
    result = function(*arguments)
    faulthandler.cancel_dump_traceback_later()
    return result


class Worker:
    def __init__(self) -> None:
        self._running = _SPAWN.Array("c", 64, lock=False)
        self._start()

    @property
    def culprit(self) -> str:
        return self._running.value.decode()

    def run(self, function: Callable, *arguments: Any, seconds: int = 120) -> Any:
        """After any exception, the next call gets a new process."""
        try:
            return self._pool.submit(_watched, seconds, function, *arguments).result()
        except Exception:
            self.close()
            self._start()
            raise

    def close(self) -> None:
        self._pool.shutdown()

    def _start(self) -> None:
        self._pool = ProcessPoolExecutor(1, _SPAWN, _set_up, (self._running,))
