"""Counting what comes from a feed's source, and noting when that fails or falls silent."""

from __future__ import annotations

import time
from collections import deque
from dataclasses import replace

from ..store.history import BROKEN, FeedRecord, History
from ..text import printable
from .frames import Frame, FrameReader
from .log import LOG
from .masks import masked
from .options import Options
from .silence import SilenceTracker
from .summary import WRITING_TIME
from .wear import WritingPace

_UNREADABLE_IN_A_ROW = 10  # This many unreadable images in a row are a problem of their source.
# A feed with ignored areas takes only this many frames in a step, since they are held decoded at full size.
_MOST_MASKED = 4
# The fields of a feed's record that change with each frame.
_COUNTS = (
    "images",
    "dropped",
    "last_time",
    "arrived_at",
    "usual_gap",
    "longest_gap",
    "normal_until",
)


class Intake:
    """Takes a feed's frames from its reader, and keeps its record and its silences up to date.

    Parameters
    ----------
    record : FeedRecord
    reader : FrameReader
    history : History
    options : Options
    pace : WritingPace
        Decides when a live feed's record is written.
    """

    def __init__(
        self,
        record: FeedRecord,
        reader: FrameReader,
        history: History,
        options: Options,
        pace: WritingPace,
    ) -> None:
        self._pace = pace
        self._record = record
        self._reader = reader
        self._history = history
        self._silence = SilenceTracker(
            history,
            record,
            reader.fps,
            reader.is_video_file,
            options.timezone,
            options.min_duration or 0,
        )
        self._areas = record.ignored_areas
        self._is_waiting = False  # Whether the reader had no frames when it was last asked.
        self._was_broken = history.incidents.open_id(record.id, BROKEN) is not None
        # The problems of the frames since the last readable image.
        self._unreadable: deque[str] = deque(maxlen=_UNREADABLE_IN_A_ROW)
        self._logged_note: str | None = None
        self._saved_record = replace(record)

    @property
    def problem(self) -> str | None:
        """Why no images come from the source at present."""
        if self._reader.problem is None and len(self._unreadable) == _UNREADABLE_IN_A_ROW:
            return f"Its latest images cannot be read. {self._unreadable[-1]}"
        return self._reader.problem

    def take(self, count: int) -> list[Frame]:
        """Return at most `count` new frames, with the feed's ignored areas painted over."""
        frames = self._reader.take(min(count, _MOST_MASKED) if self._areas else count)
        self._is_waiting = not frames and not self._reader.is_starting
        note = self.problem or self._reader.remark
        if note not in (None, self._logged_note):
            LOG.warning("%s: %s", self._record.name, note)
        self._logged_note = note
        # A live stream keeps its note until a frame comes.
        if frames or note or not self._reader.is_live:
            self._record.note = note
        if not frames:
            self.save_record_if_due()
        return [masked(frame, self._areas) for frame in frames]

    def is_overdue(self, share: float = 1) -> bool:
        """Return whether the feed has used up this share of the time after which it is silent."""
        return self._is_waiting and self._silence.is_overdue(
            self._reader.is_live, self.problem, share
        )

    def count(self, frame: Frame) -> None:
        """Mark a frame as read, and count its image or log its problem, in the caller's transaction."""
        self._reader.mark_read(frame)
        if frame.picture is not None:
            self._silence.note_image(frame.time, self._reader.is_live)
            self._record.images += 1
            self._unreadable.clear()
            if self._was_broken:
                self._history.incidents.end(self._record.id, BROKEN, frame.time)
                self._was_broken = False
        elif frame.problem:
            self._unreadable.append(printable(frame.problem))
            if self._is_finished_file(frame):
                LOG.warning("%s: %s", self._record.name, frame.problem)

    def open_silence(self) -> None:
        """Open an incident of silence in the caller's transaction, unless one is open."""
        if not self._silence.is_open:
            self._silence.open_incident(self.problem, self._reader.is_live)
            self.save_record()

    def listen_afresh(self) -> None:
        """Ignore any silence before now, since the feed was busy and took no frames."""
        self._is_waiting = False
        self._silence.listen_afresh()

    def save_record(self) -> None:
        """Write the feed's record."""
        self._history.feeds.save(self._record)
        self._saved_record = replace(self._record)
        self._pace.note_counts()

    def save_record_if_due(self) -> None:
        """Write the feed's record if it has changed. A live feed's counts and times alone can wait."""
        saved = self._saved_record
        if self._reader.is_live and not self._pace.are_counts_due:
            saved = replace(saved, **{name: getattr(self._record, name) for name in _COUNTS})
        if self._record != saved:
            self.save_record()

    def _is_finished_file(self, frame: Frame) -> bool:
        """Return whether a frame comes from a file that is too old to be still being written."""
        if frame.file is None:
            return False
        file = self._history.files.get(self._record.id, frame.file)
        return file is not None and file.modified <= time.time() - WRITING_TIME
