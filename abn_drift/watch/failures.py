"""The incidents of a feed that `watch` itself cannot test or cannot learn."""

from __future__ import annotations

import time
from datetime import tzinfo

from ..images.times import from_timestamp
from ..store.history import BROKEN, FeedRecord, History, IncidentDescription
from ..text import printable
from .log import EXPLAINED_ERRORS
from .urls import without_urls


def in_words(error: BaseException) -> str:
    """Describe an error on one line that holds no password. Our own errors say what to do."""
    is_explained = isinstance(error, EXPLAINED_ERRORS) and str(error) != ""
    text = str(error) if is_explained else repr(error)
    return printable(without_urls(f"{text.rstrip('.')}."))


def open_incident(
    history: History, feed: FeedRecord, key: str, cause: str, zone: tzinfo | None
) -> None:
    """Open an incident with the key `BROKEN` or `UNLEARNT`, in the caller's transaction."""
    now = from_timestamp(time.time(), zone) if feed.last_time is None else feed.last_time
    description = IncidentDescription(
        status="unknown",
        cause_kind=BROKEN,
        cause=f"{BROKEN}: {cause.rstrip('.')}",
        action="Look at why this feed is not being tested",
        harm="Faults of the picture can go unseen.",
        harm_level="unclear",
    )
    history.incidents.open(feed, key, description, start=now, noticed=now)
    history.feeds.save(feed)
