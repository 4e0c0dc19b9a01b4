"""A batch detector's feed."""

from __future__ import annotations

import copy
import logging
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..cd.batch import BatchFace
from ..reference.reference_set import ReferenceSet
from ..signals.table import Signals
from ..stats.sequential import Alarm
from ..store import windows
from ..table import Columns
from .feeds import LOG, NO_CAUSE, Feed, as_columns, cause_from
from .metrics import Meter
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


class Windows(Feed):
    """Tests every `batch_size` images, however requests divide them, and fewer after `max_wait`."""

    def __init__(
        self, detector: BatchFace, folder: Path, settings: RuntimeSettings, meter: Meter
    ) -> None:
        core = detector._core
        self._detector, self._window, self._as_saved = detector, windows.Window(), core.references
        super().__init__(core, folder / windows.file_name(core), settings, meter)

    @property
    def seen(self) -> int:
        return self._window.seen

    @property
    def _n_since_change(self) -> int:
        return self.seen - self._window.quiet_until

    @property
    def is_overdue(self) -> bool:
        opened, limit = self._window.opened, self._settings.max_wait
        return opened is not None and limit is not None and time.time() - opened >= limit

    def test_overdue(self) -> None:
        if not self.is_overdue:  # A request may have filled the window meanwhile.
            return
        window = self._window
        window.opened = time.time()  # After an error, the next try waits as long.
        result = self._judge(Signals.concatenate(window.pending), window.seen)
        window.pending, window.opened = [], None
        window.unsent.append(result)
        self._try_checkpoint()
        LOG.log(
            logging.WARNING if result["is_drift"] else logging.INFO,
            "Model %r tested %d images at the time limit: %s, p_val %.2g. %s",
            self._meter.name,
            *(result[key] for key in ("n_images", "status", "p_val", "cause")),
        )

    def _test(self, signals: Signals | None) -> Columns:
        window, size, results = self._window, self._settings.batch_size, []
        if signals is not None:
            window.pending.append(signals)
            window.seen += len(signals)
            window.opened = window.opened or time.time()
        if sum(map(len, window.pending)) >= size:
            waiting = Signals.concatenate(window.pending)
            before, full = window.seen - len(waiting), len(waiting) // size * size
            results = [
                self._judge(waiting.take(slice(start, start + size)), before + start + size)
                for start in range(0, full, size)
            ]
            window.pending = [waiting.take(slice(full, None))] if full < len(waiting) else []
            window.opened = time.time() if window.pending else None
        results, window.unsent = [*window.unsent, *results], []
        return as_columns(results, _OUTPUTS)

    def _judge(self, signals: Signals, seen: int) -> dict[str, Any]:
        """The result of a window, which ends at the count `seen`."""
        data = self._detector.predict(signals)["data"]
        data.update(NO_CAUSE, family=data["family"] or "")
        if data["is_drift"]:
            data.update(cause_from(lambda: self._detector.explain(signals)))
        elif data["status"] == "normal":
            self._window.quiet_until = seen
        self._meter.record(as_columns([data], _OUTPUTS))
        return {key: data[key] for key in _OUTPUTS}

    @property
    def _is_unsaved(self) -> bool:
        """Also once a saved result has gone out, which a kill would otherwise send again."""
        return super()._is_unsaved or self._holds_result

    def _accepting(self, signals: Signals) -> tuple[ReferenceSet, list[Alarm]]:
        core = copy.copy(self._core)
        core.accept(signals)
        return core.references, []

    def _watch(self, normal: ReferenceSet, alarms: list[Alarm]) -> None:
        self._core.references = self._as_saved = normal

    def _forget(self) -> None:
        self._window = windows.Window(unsent=self._window.unsent)

    def _read(self) -> None:
        if self._file.exists():
            self._window = window = windows.read(self._file)
            if self._core.settings.update_x_ref and window.updated:
                self._core.references = window.updated
            window.updated = None
            if any(map(len, window.pending)):
                window.opened = window.opened or time.time()

    def _write(self) -> None:
        updated = None if self._core.references is self._as_saved else self._core.references
        windows.write(replace(self._window, updated=updated), self._file)
        self._holds_result = bool(self._window.unsent)
