"""Dropping what a feed has learnt, and choosing the frames from which it is learnt again."""

from __future__ import annotations

import math

from ..calibration.infer import MIN_DISTINCT_IMAGES
from ..store.history import UNLEARNT, FeedRecord, History, Incident
from ..store.sessions import forget_session
from . import earlier_frames
from .options import FROM_DETECTOR, Span
from .thumbnails import FeedThumbnails
from .words import counted, format_time

_JUST_BEFORE = 1e-3  # Seconds. It keeps an incident's first frame out of the normal ones.


def relearn(
    history: History, feed: FeedRecord, since: float | None = None, until: float | None = None
) -> str:
    """Drop what a feed has learnt and accepted. It learns from its next images, or between two feed times."""
    has_detector = history.networks.option(feed.network) == FROM_DETECTOR
    has_dates = since is not None or until is not None
    if has_dates and has_detector:
        raise ValueError(
            f"Expected a feed that learns, but {feed.name} takes its reference from a detector. Leave the "
            "dates out, or fit another detector on those days."
        )
    if has_dates:
        _require_frames(history, feed, since, until)
    _start_afresh(history, feed, since, until)
    if has_detector:
        return f"{feed.name} starts afresh."
    if not has_dates:
        return f"{feed.name} is learnt again, from its next images on."
    limits = {"from": since, "up to": until}
    dates = " ".join(f"{word} {format_time(t)}" for word, t in limits.items() if t is not None)
    return f"{feed.name} is learnt again, on its images {dates}."


def relearn_on_normal_frames(
    history: History, feed: FeedRecord, span: Span, fps: float | None
) -> bool:
    """Learn a feed again on the last frames that are known to be normal, or else on its next ones.

    It returns False, and does nothing, if it would then have to learn an incident that still stands.
    """
    if feed.chosen_since is not None or feed.chosen_until is not None:
        _start_afresh(history, feed, feed.chosen_since, feed.chosen_until)
        return True
    incidents = history.incidents.of_feed(feed.id, with_held=True)
    since, until, is_faulty = _normal_times(
        feed, [each for each in incidents if each.is_of_picture]
    )
    moments = [] if since is None else earlier_frames.moments(history, feed.id, since, until, fps)
    if len(moments) < MIN_DISTINCT_IMAGES:
        if is_faulty:
            return False
        _start_afresh(history, feed, None, None)
        return True
    chosen = moments[-earlier_frames.count_filling(span, moments[::-1]) :]
    # A view that is still being learnt, or was accepted, may be too young to fill the span. Then the
    # feed's next frames are learnt too.
    is_view_young = feed.learnt_until is None or feed.accepted_views > 0
    needs_more = is_view_young and len(chosen) == len(moments)
    last = None if needs_more and not is_faulty else chosen[-1].time
    _start_afresh(history, feed, chosen[0].time, last)
    return True


def _normal_times(feed: FeedRecord, incidents: list[Incident]) -> tuple[float | None, float, bool]:
    """Return from and until when a feed has shown its present normal view, and whether it has left that."""
    until = feed.normal_until or feed.learnt_until or math.inf
    starts_of_view = [] if feed.first_time is None else [feed.first_time]
    is_faulty = False
    for incident in incidents:
        # An incident that a relearning has closed stands until the feed has been seen to be normal again.
        if incident.end is None or (incident.is_relearnt and incident.end > until):
            until = min(until, incident.start - _JUST_BEFORE)
            is_faulty = True
        elif incident.view is not None:
            starts_of_view.append(incident.start)
    return max(starts_of_view, default=None), until, is_faulty


def _require_frames(
    history: History, feed: FeedRecord, since: float | None, until: float | None
) -> None:
    n_frames = len(earlier_frames.moments(history, feed.id, since, until, None))
    may_get_more = until is None or until > (feed.last_time or 0)
    needed = 1 if may_get_more else MIN_DISTINCT_IMAGES
    if n_frames < needed:
        raise ValueError(
            f"Expected at least {counted(needed, 'image')} of {feed.name} in those dates, got {n_frames}. "
            "Only files that are still in its folder count, and a stream keeps none. Choose other dates, or "
            "leave them out to learn from now on."
        )


def _start_afresh(
    history: History, feed: FeedRecord, since: float | None, until: float | None
) -> None:
    for incident in history.incidents.of_feed(feed.id, with_held=True):
        if incident.end is None and (incident.is_of_picture or incident.key == UNLEARNT):
            end = feed.last_time or incident.start
            history.incidents.end(feed.id, incident.key, end, is_relearnt=True)
    history.incidents.forget_views(feed.id)
    history.training_frames.clear(feed.id)
    forget_session(history, feed)
    FeedThumbnails(history, feed.id).forget_normal()
    feed.status = "unknown"
    feed.first_time = feed.learnt_until = feed.normal_until = None
    feed.shortfall = feed.left_out = feed.learnt_span = None
    feed.images_before_learning = feed.images
    feed.stride = 1
    feed.accepted_views = 0
    feed.has_video_snapshots = feed.takes_all_frames = False
    feed.key_frames_since = None
    feed.chosen_since, feed.chosen_until = since, until
    history.feeds.save(feed)
