"""How each detector takes the images of one request after another."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ..cd import ABNDrift, ABNDriftOnline
from ..signals.table import Signals

Columns = dict[str, np.ndarray]


class Windows:
    """Tests every `size` images, however the requests divide them."""

    def __init__(self, detector: ABNDrift, size: int) -> None:
        self.detector, self.size = detector, size
        self.pending: list[Signals] = []
        self.seen = 0

    def take(self, images: np.ndarray) -> Columns:
        signals = self.detector.signals(images)
        self.pending.append(signals)
        self.seen += len(signals)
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

    def checkpoint(self) -> None:
        """Nothing outlives a restart: a part-filled window starts again."""


class Frames:
    """Feeds an online detector, and keeps its state on disk."""

    def __init__(self, detector: ABNDriftOnline, folder: Path, every: int) -> None:
        self.detector, self.folder, self.every = detector, folder, every
        if folder.is_dir() and any(folder.iterdir()):
            detector.load_state(folder)
        self.checkpoint()  # A folder that cannot be written fails the load, not a later request.

    @property
    def seen(self) -> int:
        return self.detector.t

    def take(self, images: np.ndarray) -> Columns:
        data = self.detector.predict_many(images)["data"]
        if self.seen - self.saved >= self.every:
            self.checkpoint()
        return {key: np.atleast_1d(value) for key, value in data.items()}

    def checkpoint(self) -> None:
        self.detector.save_state(self.folder)
        self.saved = self.seen
