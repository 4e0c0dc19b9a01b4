"""A thread for work that may take long or hang, such as a fit or a look at a network share."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

Result = TypeVar("Result")


class Worker:
    """Runs jobs one after another. Unlike with a `ThreadPoolExecutor`, the process never waits for it."""

    def __init__(self, name: str) -> None:
        self._jobs: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]
        self._jobs = queue.SimpleQueue()
        self._last: Future[Any] | None = None
        threading.Thread(target=self._work, name=name, daemon=True).start()

    @property
    def is_busy(self) -> bool:
        """Whether any job has not ended."""
        return self._last is not None and not self._last.done()

    def submit(self, job: Callable[[], Result]) -> Future[Result]:
        """Have a job run after all earlier ones."""
        future: Future[Result] = Future()
        self._jobs.put((future, job))
        self._last = future
        return future

    def close(self) -> None:
        """Let the thread end after the jobs that it has."""
        self._jobs.put(None)

    def _work(self) -> None:
        for future, job in iter(self._jobs.get, None):
            try:
                future.set_result(job())
            except BaseException as error:  # Whoever asks for the result gets it.
                future.set_exception(error)
