"""What a served detector does with one request after another: take, reset, accept and save."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
from .incidents import ServedSession
from .log import LOG
from .metrics import ModelMetrics
from .settings import RuntimeSettings

NO_CAUSE = {"cause_kind": "", "cause": ""}


class ServedFeed(ABC):
    """The images that one served model has received, and the state that outlives the server.

    The feed goes on from the state in `file`, if there is any. Beside that file lie:

    - a file of the accepted conditions, which are large and seldom change;
    - with `allow_accept`, a file of the recent images' signals;
    - with `incidents`, the folder of the history.

    Only one thread may use a feed at a time. Only the thread that made it may pass it images or close it.

    Parameters
    ----------
    detector : Detector
        The detector as it was saved. The feed changes its references.
    file : Path
        The state file, which is named after that detector.
    settings : RuntimeSettings
    metrics : ModelMetrics
    """

    def __init__(
        self, detector: Detector, file: Path, settings: RuntimeSettings, metrics: ModelMetrics
    ) -> None:
        self._detector = detector
        self._file = file
        self._settings = settings
        self._metrics = metrics
        self._accepted_file = file.with_name(f"accepted-{file.name}")
        self._recent_file = file.with_name(f"recent-{file.name}")
        self._recent: list[Signals] = []

        if self._accepted_file.exists():
            self._use_references(*windows.read_accepted(self._accepted_file))
        # Reading the state may bring in updates by `update_x_ref`, which the session must not follow.
        stored_references = detector.references
        self._read_state()
        if settings.allow_accept and self._recent_file.exists():
            self._recent = windows.read_recent(self._recent_file, self.n_seen)
        self.checkpoint()  # A folder that cannot be written fails the load, not a later request.
        self._session: ServedSession | None = None
        if settings.incidents:
            folder = file.with_name(f"history-{file.stem}")
            self._session = ServedSession(detector, stored_references, folder, metrics)

    @property
    @abstractmethod
    def n_seen(self) -> int:
        """The number of images since the feed last started afresh."""

    @property
    def needs_paths(self) -> bool:
        """Whether uploaded files must be on the disk, since a `preprocess_batch_fn` gets their paths."""
        return self._detector.encoder.spec.preprocess.batch_function is not None

    @property
    def is_overdue(self) -> bool:
        """Whether images have waited for their test beyond the time limit."""
        return False

    def test_overdue(self) -> None:  # noqa: B027
        """Test the images that are overdue, if there are any."""

    def observe(self, images: Any) -> Signals:
        """Return the raw signals of a request's images. Bad ones are refused, and nothing changes."""
        if self._session is None:
            return self._detector.observe(images)
        settings = self._detector.settings
        return self._session.encoder.observe(images, settings.batch_size, settings.verbose)

    def take(self, signals: Signals | None, arrived: float | None = None) -> Columns:
        """Count a request's images, if it has any, and return the outputs for its response.

        `arrived` is the Unix time at which the request came, by default now. If the state cannot be written,
        it raises an `OSError`, and the images have not counted.
        """
        own = None if signals is None else self._without_session_signals(signals)
        with self._saved_or_undone():
            outputs = self._test(own)
            if own is not None and self._settings.allow_accept:
                self._recent = [_last([*self._recent, own], self._settings.accept_size)]
        if own is not None:
            self._metrics.count_images(len(own))
        if self._session is None:
            return outputs
        if signals is not None:
            self._session.push(signals, time.time() if arrived is None else arrived)
        return {**outputs, **self._session.outputs}

    def reset(self) -> None:
        """Forget the images, and keep what is normal. The session and its incidents go on."""
        self._forget_images()
        self._recent = []
        self._metrics.clear()
        self._try_checkpoint()
        LOG.info("Model %r starts afresh.", self._metrics.name)

    def accept(self, signals: Signals | None) -> Columns:
        """Make some images a normal condition, start afresh, and return the outputs for the response.

        These are the images whose raw `signals` are given, or else the recent ones.
        """
        if signals is None:
            signals = self._recent_since_change()
        signals = self._without_session_signals(signals)
        references = self._detector.references.accept(signals, None, self._detector.settings)
        alarms = self._alarms_for(references)
        # The file is written first, so that an error changes nothing.
        windows.write_accepted(references, alarms, self._accepted_file)
        self._use_references(references, alarms)
        LOG.info("Model %r accepted the condition of %d images.", self._metrics.name, len(signals))
        if self._session is not None:
            self._session.accept(references)
        self.reset()
        return {**self.take(None), "n_conditions": np.array([len(references.conditions)])}

    def checkpoint(self) -> None:
        """Write the state, and the recent images' signals."""
        if self._recent:
            windows.write_recent(self._recent, self.n_seen, self._recent_file)
        else:
            self._recent_file.unlink(missing_ok=True)
        self._write_state()  # It comes last, since it decides which images have counted.
        self._n_saved = self.n_seen

    def close(self) -> None:
        """Close the history, if there is one. The feed can still write a `checkpoint`."""
        if self._session is not None:
            self._session.close()

    def _without_session_signals(self, signals: Signals) -> Signals:
        """Drop the signals that only the session reads, so that no state file depends on `incidents`."""
        if self._session is None:
            return signals
        own = self._detector.encoder.families
        added = [family for family in self._session.encoder.families if family not in own]
        return signals.without(family.column for family in added)

    @property
    def _is_checkpoint_due(self) -> bool:
        return self.n_seen - self._n_saved >= self._settings.state_save_freq

    @contextmanager
    def _saved_or_undone(self) -> Iterator[None]:
        """Write the state after the block, if a checkpoint is due. If that fails, undo the block."""
        restore, recent = self._snapshot(), self._recent
        yield
        try:
            if self._is_checkpoint_due:
                self.checkpoint()
        except OSError:
            restore()
            self._recent = recent
            raise

    def _try_checkpoint(self) -> None:
        try:
            self.checkpoint()
        except OSError:  # No image is lost: a kill only takes the feed back to before this step.
            LOG.exception("Could not save the detector's state.")

    def _recent_since_change(self) -> Signals:
        """Return the signals of the recent images, without those from before the last change."""
        if not self._recent:
            raise ValueError(
                "Expected images to accept, got none in the request and none before it. Send some "
                "of the new condition."
            )
        count = min(self._n_since_change or self.n_seen, self._settings.accept_size)
        return _last(self._recent, count)

    @property
    @abstractmethod
    def _n_since_change(self) -> int:
        """How many of the last images may show a new condition."""

    @abstractmethod
    def _test(self, signals: Signals | None) -> Columns:
        """Take the next images, and return the results that are ready, with a row for each."""

    @abstractmethod
    def _alarms_for(self, references: ReferenceSet) -> list[Alarm]:
        """Return the tables that a sequential test against these references needs. Nothing changes."""

    @abstractmethod
    def _use_references(self, references: ReferenceSet, alarms: list[Alarm]) -> None:
        """Test against these references from now on."""

    @abstractmethod
    def _forget_images(self) -> None:
        """Go back to having seen no image."""

    @abstractmethod
    def _snapshot(self) -> Callable[[], None]:
        """Return a function that takes the tests back to where they stand now."""

    @abstractmethod
    def _read_state(self) -> None:
        """Go on from the state file, if it exists."""

    @abstractmethod
    def _write_state(self) -> None:
        """Write the state file, whole or not at all."""


def cause_from(explain: Callable[[], Explanation]) -> dict[str, str]:
    """Return the outputs "cause_kind" and "cause" of an alarm. They are empty if `explain` raises."""
    try:
        explanation = explain()
    except Exception:  # The images have counted, so the alarm must still go out.
        LOG.exception("Could not explain an alarm.")
        return NO_CAUSE
    return {"cause_kind": explanation.cause_kind or "", "cause": explanation.cause or ""}


def as_columns(rows: list[dict[str, Any]], dtypes: dict[str, type]) -> Columns:
    """Return an array for each key of `dtypes`, which has that type even if there are no rows."""
    return {key: np.array([row[key] for row in rows], dtype) for key, dtype in dtypes.items()}


def _last(parts: list[Signals], count: int) -> Signals:
    """Return the last `count` rows as a copy, so that the rest can be freed."""
    joined = Signals.concatenate(parts)
    return joined.take(np.arange(len(joined))[-count:])
