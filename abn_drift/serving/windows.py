"""Serves a batch detector, which gathers images into windows and tests each window."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..cd import results
from ..explain.explainer import explain_batch
from ..reference.detector import Detector
from ..reference.reference_set import ReferenceSet
from ..signals.table import Signals
from ..stats.sequential import Alarm
from ..store import windows
from ..table import Columns
from .feeds import NO_CAUSE, ServedFeed, as_columns, cause_from
from .log import LOG
from .metrics import ModelMetrics
from .settings import RuntimeSettings

_OUTPUTS: dict[str, type] = {
    "is_drift": int,
    "p_val": float,
    "threshold": float,
    "distance": float,
    "n_counted": int,
    "family": str,
    "status": str,
    "cause_kind": str,
    "cause": str,
    "n_images": int,
}


class BatchFeed(ServedFeed):
    """Tests every `batch_size` images, however requests divide them, and fewer after `max_wait`."""

    def __init__(
        self, detector: Detector, file: Path, settings: RuntimeSettings, metrics: ModelMetrics
    ) -> None:
        self._window = windows.Window()
        # The references that are on the disk already, in the save or in the file of accepted conditions.
        self._stored_references = detector.references
        # References that `update_x_ref` has changed have a file of their own, since they are large and
        # change only when a window is tested.
        self._updated_file = file.with_name(f"updated-{file.name}")
        self._written_references = detector.references
        self._file_holds_result = False
        super().__init__(detector, file, settings, metrics)

    @property
    def n_seen(self) -> int:
        return self._window.seen

    @property
    def is_overdue(self) -> bool:
        if self._window.opened is None or self._settings.max_wait is None:
            return False
        return time.time() - self._window.opened >= self._settings.max_wait

    def test_overdue(self) -> None:
        if not self.is_overdue:  # A request may have filled the window meanwhile.
            return
        window = self._window
        window.opened = time.time()  # After an error, the next try waits as long.
        result = self._test_window(Signals.concatenate(window.pending), window.seen)
        window.pending = []
        window.opened = None
        window.unsent.append(result)
        self._try_checkpoint()
        LOG.log(
            logging.WARNING if result["is_drift"] else logging.INFO,
            "Model %r tested %d images at the time limit: %s, p_val %.2g. %s",
            self._metrics.name,
            *(result[key] for key in ("n_images", "status", "p_val", "cause")),
        )

    @property
    def _n_since_change(self) -> int:
        return self.n_seen - self._window.quiet_until

    @property
    def _is_checkpoint_due(self) -> bool:
        """Whether the state must be written.

        That includes the time when a saved result has just been sent, or it would be sent again after a kill.
        """
        return super()._is_checkpoint_due or self._file_holds_result

    def _test(self, signals: Signals | None) -> Columns:
        window = self._window
        if signals is not None:
            window.pending.append(signals)
            window.seen += len(signals)
            if window.opened is None:
                window.opened = time.time()
        ready = [*window.unsent, *self._test_full_windows()]
        window.unsent = []
        return as_columns(ready, _OUTPUTS)

    def _test_full_windows(self) -> list[dict[str, Any]]:
        """Test as many whole windows as the pending images fill, and leave the rest pending."""
        window = self._window
        size = self._settings.batch_size
        if sum(map(len, window.pending)) < size:
            return []
        pending = Signals.concatenate(window.pending)
        n_before = window.seen - len(pending)
        n_tested = len(pending) // size * size
        tested = [
            self._test_window(pending.take(slice(start, start + size)), n_before + start + size)
            for start in range(0, n_tested, size)
        ]
        if n_tested < len(pending):
            window.pending = [pending.take(slice(n_tested, None))]
            window.opened = time.time()
        else:
            window.pending = []
            window.opened = None
        return tested

    def _test_window(self, signals: Signals, n_seen: int) -> dict[str, Any]:
        """Return the outputs for one window, at whose end the feed had seen `n_seen` images."""
        verdict = self._detector.predict(signals).verdict
        data = {**results.of_batch(verdict), **NO_CAUSE, "family": verdict.family or ""}
        if verdict.is_drift:
            data.update(cause_from(lambda: explain_batch(self._detector, signals, None, None)))
        elif verdict.status == "normal":
            self._window.quiet_until = n_seen
        self._metrics.record(as_columns([data], _OUTPUTS))
        return {key: data[key] for key in _OUTPUTS}

    def _alarms_for(self, references: ReferenceSet) -> list[Alarm]:
        return []

    def _use_references(self, references: ReferenceSet, alarms: list[Alarm]) -> None:
        self._detector.references = references
        self._stored_references = references

    def _forget_images(self) -> None:
        self._window = windows.Window(unsent=self._window.unsent)

    def _snapshot(self) -> Callable[[], None]:
        window = replace(self._window, pending=list(self._window.pending))
        references = self._detector.references

        def restore() -> None:
            self._window, self._detector.references = window, references

        return restore

    def _read_state(self) -> None:
        if not self._file.exists():
            return
        window = windows.read(self._file)
        updated = window.updated  # Up to format 2, the window's own file held them.
        if self._updated_file.exists():
            updated = windows.read_updated(self._updated_file, self._stored_references) or updated
        if self._detector.settings.update_x_ref and updated:
            self._detector.references = updated
        if window.opened is None and any(map(len, window.pending)):
            window.opened = time.time()
        self._window = replace(window, updated=None)

    def _write_state(self) -> None:
        references = self._detector.references
        if references is self._stored_references:
            self._updated_file.unlink(missing_ok=True)
        elif references is not self._written_references:
            windows.write_updated(references, self._stored_references, self._updated_file)
        self._written_references = references
        windows.write(self._window, self._file)
        self._file_holds_result = bool(self._window.unsent)
