"""Follows a served feed with a session, whose incidents and readings are kept in a history."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..atomic import PRIVATE_FOLDER, make_folder
from ..images import times
from ..online.session import Ended, Session
from ..recording.encoders import with_view_signals
from ..recording.recorder import Recorded, SessionRecorder
from ..reference.detector import Detector
from ..reference.reference_set import ReferenceSet
from ..signals.table import Signals
from ..store.history import FeedRecord, History, Incident
from ..store.sessions import SessionStore
from ..table import Columns
from .log import LOG
from .metrics import ModelMetrics


class ServedSession:
    """The session of one served model. It goes on from the history in `folder`, if there is one.

    Each request is one transaction. If that fails, the error is only logged, since the request's images
    have counted and its response must still go out.

    The history has no targets, so it gathers no announcements. Only the thread that made this object may
    use it, and must `close` it.

    Parameters
    ----------
    detector : Detector
        It provides the encoder and the settings.
    references : ReferenceSet
        The references that were saved or last accepted, without any later update by `update_x_ref`.
    folder : Path
    metrics : ModelMetrics

    Attributes
    ----------
    encoder : Encoder
        The detector's, with the signals by which a view is checked.
    """

    def __init__(
        self, detector: Detector, references: ReferenceSet, folder: Path, metrics: ModelMetrics
    ) -> None:
        self.encoder = with_view_signals(detector.encoder)
        self._settings = detector.settings
        self._references = references
        self._metrics = metrics
        self._open: list[Incident] = []
        self._is_in_step = False  # Whether the session in memory is the one in the history.
        make_folder(folder, PRIVATE_FOLDER)
        with ExitStack() as stack:
            self._history = stack.enter_context(History(folder, create=True))
            self._history.upgrade()
            self._resume()
            self._closing = stack.pop_all()
        LOG.info("Model %r keeps its incidents in %s.", metrics.name, folder)

    @property
    def outputs(self) -> Columns:
        """The outputs "feed_status" and "incident", with one entry each."""
        status = self._session.status if self._is_in_step else "unknown"
        cause = self._open[-1].cause if self._open else ""
        return {"feed_status": np.array([status]), "incident": np.array([cause])}

    def push(self, signals: Signals, arrived: float) -> None:
        """Take the signals that `encoder` gave for a request, which came at the Unix time `arrived`."""
        try:
            if not self._is_in_step:
                self._resume()
            self._push(signals, arrived)
        except Exception:
            self._is_in_step = False
            LOG.exception("Could not check %d images for incidents.", len(signals))

    def accept(self, references: ReferenceSet) -> None:
        """End the open incidents as accepted, and check against these references from now on."""
        self._references = references
        try:
            self._resume(is_accepted=True)
        except Exception:  # The server has accepted, and the next `push` finds its new references.
            self._is_in_step = False
            LOG.exception("Could not end the incidents that were accepted.")

    def close(self) -> None:
        """Close the history."""
        self._closing.close()

    def _push(self, signals: Signals, arrived: float) -> None:
        record = self._record
        record.images += len(signals)
        record.arrived_at = arrived
        record.last_time = times.from_timestamp(arrived)
        if record.first_time is None:
            record.first_time = record.last_time
        with self._history.transaction():
            # The arrival of several images at once says nothing of the time between them.
            recorded = self._recorder.push(
                self._session, signals, self.encoder, is_file=len(signals) > 1
            )
            self._write()
        for each in recorded:
            self._log(each)
        if recorded:
            self._read_open_incidents()

    def _resume(self, is_accepted: bool = False) -> None:
        """Read the session from the history, or start one.

        After an accept, the session's incidents end and it starts afresh. So it does if it has other
        references than the server, for it has then missed an accept: the server was killed in the middle
        of one, or ran without `incidents`.
        """
        accepted = []
        with self._history.transaction():
            self._record = self._read_record()
            self._recorder = SessionRecorder(self._history, self._record, LOG)
            self._store = SessionStore(self._history, self._record)
            stored = self._store.read()
            if stored is None:
                self._session = self._new_session()
            elif is_accepted or not _have_same_rows(stored.references, self._references):
                accepted = self._end_as_accepted()
                self._session = replace(self._new_session(), pace=stored.pace)
            else:
                self._session = replace(stored, settings=self._settings)
            self._write()
        for incident in accepted:
            LOG.info("Model %r ended incident %s as accepted.", self._metrics.name, incident.id)
        self._read_open_incidents()
        self._is_in_step = True

    def _read_record(self) -> FeedRecord:
        """Return the record of the history's one feed, under the model's present name.

        The model may have been renamed, since an online detector's state is not kept by name.
        """
        feeds = self._history.feeds
        record = next(iter(feeds.all()), None) or feeds.get_or_add(self._metrics.name)
        return replace(
            record,
            name=self._metrics.name,
            is_watched=True,
            learnt_until=0.0,  # The detector was fitted before the feed's first image.
            shortfall=self._references.first.shortfall,
        )

    def _new_session(self) -> Session:
        return Session.start(self._references.first.scaler.shape, self._settings, self._references)

    def _end_as_accepted(self) -> list[Incident]:
        incidents = self._open_incidents()
        for incident in incidents:
            assert self._record.last_time is not None
            self._history.incidents.end(
                self._record.id, incident.key, self._record.last_time, accepted=True
            )
        return incidents

    def _write(self) -> None:
        self._store.write(self._session)
        self._record.status = self._session.status
        self._history.feeds.save(self._record)

    def _open_incidents(self) -> list[Incident]:
        """Return the history's open incidents, in the order in which they opened."""
        still_open = self._history.incidents.still_open(self._record.id)
        return sorted(still_open, key=lambda incident: int(incident.key))

    def _read_open_incidents(self) -> None:
        self._open = self._open_incidents()
        self._metrics.show_open_incidents(len(self._open))

    def _log(self, recorded: Recorded) -> None:
        if recorded.incident is None:
            return
        name = self._metrics.name
        incident = self._history.incidents.get(recorded.incident)
        if isinstance(recorded.event, Ended):
            LOG.info("Model %r ended incident %s: the feed is back.", name, incident.id)
            return
        news = "found the cause of" if recorded.was_open else "opened"
        LOG.warning("Model %r %s incident %s: %s", name, news, incident.id, incident.cause)


def _have_same_rows(stored: ReferenceSet | None, served: ReferenceSet) -> bool:
    """Return whether two reference sets hold the same images in each condition."""
    if stored is None or len(stored.conditions) != len(served.conditions):
        return False
    pairs = zip(stored.conditions, served.conditions)
    return all(np.array_equal(one.rows["digest"], other.rows["digest"]) for one, other in pairs)
