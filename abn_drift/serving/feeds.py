"""How each detector takes the images of one request after another."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np

from ..cd import ABNDrift, ABNDriftOnline
from ..signals.table import Signals
from ..store import windows

Columns = dict[str, np.ndarray]


class Feed(ABC):
    """It goes on from the state in its folder, and writes that after `every` images."""

    def __init__(self, every: int) -> None:
        self.every = every
        self.checkpoint()  # A folder that cannot be written fails the load, not a later request.

    @property
    @abstractmethod
    def seen(self) -> int: ...

    @abstractmethod
    def _test(self, images: np.ndarray) -> Columns: ...

    @abstractmethod
    def _write(self) -> None: ...

    def take(self, images: np.ndarray) -> Columns:
        columns = self._test(images)
        if self.seen - self._saved >= self.every:
            try:
                self.checkpoint()
            except OSError:  # The images have counted, so the answer must still go out.
                logging.getLogger("mlserver").exception("Could not save the detector's state.")
        return columns

    def checkpoint(self) -> None:
        self._write()
        self._saved = self.seen


class Windows(Feed):
    """Tests every `size` images, however the requests divide them."""

    def __init__(self, detector: ABNDrift, size: int, folder: Path, every: int) -> None:
        self.detector, self.size, core = detector, size, detector._core
        self._path, self._as_saved = folder / windows.file_name(core), core.normal
        window = windows.read(self._path) if self._path.exists() else windows.Window(0, [], None)
        self._seen, self.pending = window.seen, window.pending
        if core.settings.update_x_ref and window.updated:
            core.normal = window.updated
        super().__init__(every)

    @property
    def seen(self) -> int:
        return self._seen

    def _write(self) -> None:
        normal = self.detector._core.normal
        updated = None if normal is self._as_saved else normal
        windows.write(windows.Window(self.seen, self.pending, updated), self._path)

    def _test(self, images: np.ndarray) -> Columns:
        signals = self.detector.signals(images)
        self.pending.append(signals)
        self._seen += len(signals)
        results = []
        if sum(map(len, self.pending)) >= self.size:
            waiting = Signals.concatenate(self.pending)
            starts = range(0, len(waiting) - self.size + 1, self.size)
            results = [
                self.detector.predict(waiting.take(slice(i, i + self.size)))["data"] for i in starts
            ]
            self.pending = [waiting.take(slice(starts[-1] + self.size, None))]
        kinds = {
            "is_drift": int,
            "p_val": float,
            "threshold": float,
            "distance": float,
            "n_counted": int,
        }
        columns: Columns = {
            key: np.array([r[key] for r in results], kind) for key, kind in kinds.items()
        }
        texts = {
            key: np.array([r[key] or "" for r in results], str) for key in ("family", "status")
        }
        return {**columns, **texts}


class Frames(Feed):
    """Feeds an online detector."""

    def __init__(self, detector: ABNDriftOnline, folder: Path, every: int) -> None:
        self.detector, self.folder = detector, folder
        if detector._has_state(folder):
            detector.load_state(folder)
        super().__init__(every)

    @property
    def seen(self) -> int:
        return self.detector.t

    def _write(self) -> None:
        self.detector.save_state(self.folder)

    def _test(self, images: np.ndarray) -> Columns:
        data = self.detector.predict_many(images)["data"]
        return {key: np.atleast_1d(value) for key, value in data.items()}
