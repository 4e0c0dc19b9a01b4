"""What `watch` or the server knows of its feeds, in one SQLite file. docs/watching.md describes it.

All of the project's SQL lies in this package. Each subject, such as feeds or incidents, has a module with
its record, whose fields are named as its table's columns are, and its queries. Other code reaches the
queries through a `History`. A field or an argument that is called `feed` holds a feed's id.

There are two clocks. *Feed time* is in seconds since 1970 on the camera's own clock, as `images.times`
gives it. *Unix time* is this machine's `time.time()`.
"""

from .database import FILE, NEW_FILE, HistoryError, HistoryUnavailable
from .feeds import Box, FeedRecord
from .files import FileRecord
from .history import History
from .incidents import BROKEN, SILENT, UNLEARNT, Incident, IncidentDescription
from .outbox import ENDED, OPENED, PRINTED, REMINDER, Announcement
from .pictures import Thumbnail, TrainingFrame
from .readings import Reading
from .requests import ACCEPT, Request
from .stretches import Stretch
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
