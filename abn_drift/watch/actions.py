"""What an operator can do to a feed.

Each action works on what the history holds of the feed, in the caller's transaction, and the caller holds the
state folder's lock. It returns the answer for the user, or raises a `ValueError` that says why not.
"""

from __future__ import annotations

import shutil
from collections.abc import Callable

from ..calibration.infer import MIN_DISTINCT_IMAGES
from ..online.incidents import OpenIncident
from ..store.history import ACCEPT, SILENT, UNLEARNT, FeedRecord, History
from ..store.sessions import SessionStore, forget_session
from . import past
from .options import DEFAULT_FPS, FROM_DETECTOR, Span
from .thumbnails import FeedThumbnails
from .training_frames import LEARNING, folder_of_frames
from .words import counted, format_time

ACKNOWLEDGE = "acknowledge"


def accept(history: History, feed: FeedRecord) -> str:
    """Make a feed's present view normal, and end its incidents.

    A feed that is still learning starts afresh, from that view.
    """
    store = SessionStore(history, feed)
    session = store.read()
    is_learning = feed.learnt_until is None
    if session is None or (is_learning and not session.tracker.open):
        raise ValueError(
            f"Expected a feed that has been learnt, but {feed.name} is still learning."
        )
    if history.incidents.open_id(feed.id, SILENT) is not None:
        raise ValueError(f"Expected a view to accept, but {feed.name} is silent. Mend it first.")
    ended = session.accept()
    if ended is None:
        return f"The view of {feed.name} is normal already."
    assert feed.last_time is not None
    if is_learning:
        latest = history.incidents.open_id(feed.id, str(ended[0].number))
        assert latest is not None
        feed.first_time = history.incidents.get(latest).start
        feed.chosen_until = None
    feed.accepted_views = store.count_accepted_views(session)
    for incident in ended:
        history.incidents.end(
            feed.id, str(incident.number), feed.last_time, accepted=True, view=feed.accepted_views
        )
    store.write(session)
    feed.status = session.status
    history.feeds.save(feed)
    return (
        f"The present view of {feed.name} is normal now. "
        f"That ended {counted(len(ended), 'incident')}."
    )


def undo(history: History, feed: FeedRecord) -> str:
    """Take back the view that was accepted last. If the feed still shows it, its incidents open again."""
    store = SessionStore(history, feed)
    session = store.read()
    view = 0 if session is None else store.count_accepted_views(session)
    if session is None or view == 0:
        raise ValueError(
            f"Expected an accepted view to take back, but {feed.name} has none beside what it learns. "
            "If that is wrong, learn it again."
        )
    ended = {
        int(each.key): each for each in history.incidents.of_feed(feed.id) if each.view == view
    }
    reopened = session.take_back(
        [
            OpenIncident(number, "fault" if each.status == "fault" else "changed", each.cause_kind)
            for number, each in sorted(ended.items())
        ]
    )
    for incident in reopened:
        history.incidents.reopen(ended[incident.number].id)
    history.incidents.forget_views(feed.id, view)
    store.write(session)
    feed.accepted_views = view - 1
    feed.status = session.status
    history.feeds.save(feed)
    return (
        f"The view that {feed.name} accepted last is no longer normal. "
        f"That opened {counted(len(reopened), 'incident')} again."
    )


def acknowledge(history: History, feed: FeedRecord, incident: str | None = None) -> str:
    """Stop the reminders of a feed's open incidents, or of one of them."""
    chosen = [each for each in history.incidents.still_open(feed.id) if incident in (None, each.id)]
    if not chosen:
        raise ValueError(f"Expected an open incident of {feed.name} to acknowledge, got none.")
    for each in chosen:
        history.incidents.acknowledge(each.id)
    return (
        f"No more reminders will come of {counted(len(chosen), 'incident')} of {feed.name}. "
        "You will still hear of an end, and of any new incident."
    )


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
        return f"{feed.name} starts again from its detector."
    if not has_dates:
        return f"{feed.name} is learnt again, from its next images on."
    limits = {"from": since, "up to": until}
    dates = " ".join(f"{word} {format_time(t)}" for word, t in limits.items() if t is not None)
    return f"{feed.name} is learnt again, on its images {dates}."


def relearn_from_last_span(history: History, feed: FeedRecord, span: Span, fps: float) -> None:
    """Learn a feed again on the last frames of its present normal view, as far as their files are at hand."""
    incidents = [each for each in history.incidents.of_feed(feed.id) if each.is_of_picture]
    since = max((each.start for each in incidents if each.view is not None), default=None)
    first_open = min((each.start for each in incidents if each.end is None), default=None)
    moments = past.moments(history, feed.id, since, first_open, fps)
    moments = [each for each in moments if each.time != first_open]
    if len(moments) < MIN_DISTINCT_IMAGES:
        _start_afresh(history, feed, None, None)
        return
    n_needed = past.count_filling(span, moments[::-1])
    can_go_on = first_open is None and n_needed >= len(moments)
    until = None if can_go_on else moments[-1].time
    _start_afresh(history, feed, moments[-n_needed:][0].time, until)


def rename(history: History, feed: FeedRecord, to: str) -> str:
    """Give a feed another name. `watch` finds it under the old one too."""
    if not to.strip() or not to.isprintable() or "://" in to:
        raise ValueError("Expected a new name that is printable, and no URL. Choose another.")
    holder = history.feeds.given_as(to)
    if holder is not None and holder.id != feed.id:
        raise ValueError(
            f"Expected a name that is free, but watch knows the feed {holder.name} as {to}. Remove that "
            "feed, or choose another name."
        )
    old = feed.name
    feed.name, feed.given_name = to, feed.given_name or old
    history.feeds.save(feed)
    return f"{old} is now called {to}. The command or the config of watch may use either name."


def remove(history: History, feed: FeedRecord) -> str:
    """Forget a feed, with its incidents, readings and pictures."""
    forget_session(history, feed)
    history.feeds.remove(feed.id)
    return (
        f"{feed.name} has been removed. Take it out of the command or the config of watch too, or the next "
        "start will add it as a new feed."
    )


def remove_leftovers(history: History) -> None:
    """Remove the training frames of feeds that have gone. Call it once their removal has been committed."""
    in_use = {folder_of_frames(history.folder, feed.id) for feed in history.feeds.all()}
    for folder in set((history.folder / LEARNING).glob("*")) - in_use:
        shutil.rmtree(folder, ignore_errors=True)


ACTIONS: dict[str, Callable[..., str]] = {
    ACCEPT: accept,
    "undo": undo,
    ACKNOWLEDGE: acknowledge,
    "relearn": relearn,
    "rename": rename,
    "remove": remove,
}


def _require_frames(
    history: History, feed: FeedRecord, since: float | None, until: float | None
) -> None:
    n_frames = len(past.moments(history, feed.id, since, until, DEFAULT_FPS))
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
    feed.first_time = feed.learnt_until = None
    feed.shortfall = feed.left_out = feed.learnt_span = None
    feed.images_before_learning, feed.stride, feed.accepted_views = feed.images, 1, 0
    feed.has_video_snapshots = False
    feed.chosen_since, feed.chosen_until = since, until
    history.feeds.save(feed)
