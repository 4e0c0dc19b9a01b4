"""Waiting while the state folder cannot be written, as when its disk is full or its history is locked."""

from __future__ import annotations

import errno
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from ..store.history import HistoryUnavailable
from .gaps import LASTING
from .log import LOG

_RETRY_WAIT = 1.0  # Seconds.
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)

Result = TypeVar("Result")


def is_storage_failure(error: BaseException) -> bool:
    """Return whether an error is that of the state folder, and so no fault of one feed."""
    if isinstance(error, OSError):
        return error.errno in _DISK_ERRORS
    return isinstance(error, HistoryUnavailable)


class StorageGuard:
    """Runs the steps that write to the state folder, and tells when they fail and when they work again.

    No incident can be stored meanwhile, so a failure that lasts is announced from memory.

    Parameters
    ----------
    folder : Path
    once : bool
        Whether to give up on a failure that lasts.
    stopping : threading.Event
        It ends any wait.
    send_notice : callable
        Announces a title and a text. Its third argument says whether that is good news.

    Attributes
    ----------
    is_failing : bool
    """

    def __init__(
        self,
        folder: Path,
        once: bool,
        stopping: threading.Event,
        send_notice: Callable[[str, str, bool], None],
    ) -> None:
        self.is_failing = False
        self._folder = folder
        self._once = once
        self._stopping = stopping
        self._send_notice = send_notice
        self._since = 0.0
        self._is_announced = False

    def until_done(self, step: Callable[[], Result]) -> Result | None:
        """Repeat a step until the state folder takes it, and return its result, or None after a signal."""
        while True:
            try:
                return step()
            except Exception as error:
                if not is_storage_failure(error):
                    raise
                self._note_failure(error)
                if self._stopping.wait(_RETRY_WAIT):
                    return None

    def note_success(self) -> None:
        """Note that all that failed has since been written."""
        if not self.is_failing:
            return
        LOG.info("The state folder can be written again.")
        if self._is_announced:
            text = f"{self._folder} can be written again, and the feeds go on where they stopped."
            self._send_notice("watch: the feeds are being tested again", text, True)
        self.is_failing = self._is_announced = False

    def _note_failure(self, error: Exception) -> None:
        cause = f"{self._folder} cannot be written: {getattr(error, 'strerror', None) or error}."
        if not self.is_failing:
            self.is_failing, self._since = True, time.monotonic()
            LOG.error("%s No feed is tested until it can.", cause)
        if time.monotonic() - self._since < LASTING:
            return
        advice = "Make room on its disk, or end the program that locks its history"
        if not self._is_announced:
            self._is_announced = True
            self._send_notice(f"watch: {advice}", f"{cause} No feed is being tested.", False)
        if self._once:
            raise OSError(f"{cause} {advice}.") from error
