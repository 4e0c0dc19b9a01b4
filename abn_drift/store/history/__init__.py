"""What `watch` or the server knows of its feeds, in one SQLite file. docs/watching.md describes it.

All of the project's SQL lies in this package. Other code calls the named queries of `History`, and gets
the records of `records`.
"""

from .database import FILE, HistoryError, HistoryUnavailable
from .history import History
from .records import (
    ENDED,
    OPENED,
    PRINTED,
    SILENT,
    AcceptRequest,
    Announcement,
    FeedRecord,
    FileRecord,
    Incident,
    IncidentDescription,
    Reading,
    Thumbnail,
    TrainingFrame,
)
from .tables import VERSION

__all__ = [
    "ENDED",
    "FILE",
    "OPENED",
    "PRINTED",
    "SILENT",
    "VERSION",
    "AcceptRequest",
    "Announcement",
    "FeedRecord",
    "FileRecord",
    "History",
    "HistoryError",
    "HistoryUnavailable",
    "Incident",
    "IncidentDescription",
    "Reading",
    "Thumbnail",
    "TrainingFrame",
]
