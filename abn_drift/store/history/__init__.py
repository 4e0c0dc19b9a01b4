"""What `watch` or the server knows of its feeds, in one SQLite file. docs/watching.md describes it.

All of the project's SQL lies in this package. Other code calls the named queries of `History`, and gets
the records of `records`.
"""

from .blobs import DamagedState
from .database import FILE, NEW_FILE, HistoryError, HistoryUnavailable
from .history import History
from .records import (
    ACCEPT,
    BROKEN,
    ENDED,
    OPENED,
    PRINTED,
    REMINDER,
    SILENT,
    UNLEARNT,
    Announcement,
    Box,
    FeedRecord,
    FileRecord,
    Incident,
    IncidentDescription,
    Reading,
    Request,
    Stretch,
    Thumbnail,
    TrainingFrame,
)
from .tables import VERSION

__all__ = [
    "ACCEPT",
    "BROKEN",
    "ENDED",
    "FILE",
    "NEW_FILE",
    "OPENED",
    "PRINTED",
    "REMINDER",
    "SILENT",
    "UNLEARNT",
    "VERSION",
    "Announcement",
    "Box",
    "DamagedState",
    "FeedRecord",
    "FileRecord",
    "History",
    "HistoryError",
    "HistoryUnavailable",
    "Incident",
    "IncidentDescription",
    "Reading",
    "Request",
    "Stretch",
    "Thumbnail",
    "TrainingFrame",
]
