"""What both detectors do with one request after another: take, reset, accept and save."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..explain.explanation import Explanation
from ..reference.detector import Detector
from ..reference.reference_set import ReferenceSet
from ..signals.table import Signals
from ..stats.sequential import Alarm
from ..store import windows
from ..table import Columns
from .metrics import Meter
from .settings import RuntimeSettings

LOG = logging.getLogger("mlserver")
NO_CAUSE = {"cause_kind": "", "cause": ""}


class Feed(ABC):
    """It goes on from the state in `file`, which is named after the detector as it was saved.

    Accepted conditions are large and seldom change, so they have a file of their own beside it. So
    have the recent images' signals, which are kept only where accepting is allowed.
    """

    def __init__(self, core: Detector, file: Path, settings: RuntimeSettings, meter: Meter) -> None:
        self._core, self._file, self._settings, self._meter = core, file, settings, meter
        self._accepted_file = file.with_name(f"accepted-{file.name}")
        self._recent_file = file.with_name(f"recent-{file.name}")
        self._recent: list[Signals] = []
        if self._accepted_file.exists():
            self._watch(*windows.read_accepted(self._accepted_file))
        self._read()
        if settings.allow_accept and self._recent_file.exists():
            self._recent = windows.read_recent(self._recent_file, self.seen)
        self.checkpoint()  # A folder that cannot be written fails the load, not a later request.

    @property
    @abstractmethod
    def seen(self) -> int:
        """The images since the feed last started afresh."""

    @property
    @abstractmethod
    def _n_since_change(self) -> int:
        """How many of those may show a new condition."""

    @abstractmethod
    def _test(self, signals: Signals | None) -> Columns:
        """The results for a response."""

    @abstractmethod
    def _accepting(self, signals: Signals) -> tuple[ReferenceSet, list[Alarm]]:
        """What would be normal with these images, and any alarms for it. Nothing changes yet."""

    @abstractmethod
    def _watch(self, normal: ReferenceSet, alarms: list[Alarm]) -> None: ...

    @abstractmethod
    def _forget(self) -> None: ...

    @abstractmethod
    def _read(self) -> None: ...

    @abstractmethod
    def _write(self) -> None: ...

    @property
    def is_overdue(self) -> bool:
        """Whether images have waited for their test beyond the time limit."""
        return False

    def test_overdue(self) -> None:  # noqa: B027
        """Test such images now."""

    def observe(self, images: Any) -> Signals:
        """Bad images are refused here, before anything has changed."""
        return self._core.observe(images)

    def take(self, signals: Signals | None) -> Columns:
        columns = self._test(signals)
        if signals is not None:
            self._meter.images.inc(len(signals))
            if self._settings.allow_accept:
                self._recent = [_last([*self._recent, signals], self._settings.accept_size)]
        if self._is_unsaved:
            self._try_checkpoint()
        return columns

    @property
    def _is_unsaved(self) -> bool:
        return self.seen - self._saved >= self._settings.state_save_freq

    def reset(self) -> None:
        """Forget the images, and keep what is normal."""
        self._forget()
        self._recent = []
        self._meter.clear()
        self._try_checkpoint()
        LOG.info("Model %r starts afresh.", self._meter.name)

    def accept(self, signals: Signals | None) -> Columns:
        """Make these images normal, or else the recent ones, and start afresh."""
        if signals is None:
            if not self._recent:
                raise ValueError(
                    "Expected images to accept, got none in the request and none before it. Send some "
                    "of the new condition."
                )
            count = min(self._n_since_change or self.seen, self._settings.accept_size)
            signals = _last(self._recent, count)
        normal, alarms = self._accepting(signals)
        windows.write_accepted(normal, alarms, self._accepted_file)  # An error changes nothing.
        self._watch(normal, alarms)
        LOG.info("Model %r accepted the condition of %d images.", self._meter.name, len(signals))
        self.reset()
        return {**self.take(None), "n_conditions": np.array([len(normal.conditions)])}

    def checkpoint(self) -> None:
        self._write()
        if self._recent:
            windows.write_recent(self._recent, self.seen, self._recent_file)
        else:
            self._recent_file.unlink(missing_ok=True)
        self._saved = self.seen

    def _try_checkpoint(self) -> None:
        try:
            self.checkpoint()
        except OSError:  # The images have counted, so the answer must still go out.
            LOG.exception("Could not save the detector's state.")


def cause_from(explain: Callable[[], Explanation]) -> dict[str, str]:
    try:
        found = explain()
    except Exception:  # The images have counted, so the alarm must still go out.
        LOG.exception("Could not explain an alarm.")
        return NO_CAUSE
    return {"cause_kind": found.cause_kind or "", "cause": found.cause or ""}


def as_columns(rows: list[dict[str, Any]], kinds: dict[str, type]) -> Columns:
    return {key: np.array([row[key] for row in rows], kind) for key, kind in kinds.items()}


def _last(parts: list[Signals], count: int) -> Signals:
    """A copy, so that the rest can be freed."""
    joined = Signals.concatenate(parts)
    return joined.take(np.arange(len(joined))[-count:])
