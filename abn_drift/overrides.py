"""Changes a library's process-wide settings for the length of one call."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import ContextDecorator, contextmanager
from functools import cached_property
from typing import Any

from threadpoolctl import ThreadpoolController

# Hold this while a process-wide setting is changed. Two threads that each put back what they found
# would leave one's change in place.
ONE_AT_A_TIME = threading.RLock()


@contextmanager
def overridden(settings: MutableMapping[str, Any], values: Mapping[str, Any]) -> Iterator[None]:
    """Put `values` into `settings`, such as `os.environ`, and restore it at the end of the block.

    Only one thread can be inside such a block at a time.
    """
    with ONE_AT_A_TIME:
        before = {key: settings[key] for key in values if key in settings}
        settings.update(values)
        try:
            yield
        finally:
            for key in values.keys() - before.keys():
                settings.pop(key, None)
            settings.update(before)


class _OneBlasThread(ContextDecorator):
    """Holds OpenBLAS to one thread, as a context manager or as a decorator.

    After a matrix product, OpenBLAS's own threads spin, and take up to a fifth of the network's speed.
    Any number of our threads may be inside at once. The last to leave lifts the limit.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_inside = 0

    @cached_property
    def _pools(self) -> Any:
        return ThreadpoolController().select(threading_layer="pthreads")

    def __enter__(self) -> None:
        with self._lock:
            if self._n_inside == 0:
                self._limit = self._pools.limit(limits=1)
            self._n_inside += 1

    def __exit__(self, *_: Any) -> None:
        with self._lock:
            self._n_inside -= 1
            if self._n_inside == 0:
                self._limit.restore_original_limits()


one_blas_thread = _OneBlasThread()
