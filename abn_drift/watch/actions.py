"""What an operator can do to a feed.

Each action works on what the history holds of the feed, in the caller's transaction, and the caller holds the
state folder's lock. It returns the answer for the user, or raises a `ValueError` that says why not.
"""

from __future__ import annotations

import math
import shutil
from collections.abc import Callable

from ..calibration.infer import MIN_DISTINCT_IMAGES
from ..online.incidents import OpenIncident
from ..store.history import ACCEPT, SILENT, UNLEARNT, FeedRecord, History, Incident
from ..store.sessions import SessionStore, forget_session
from . import past
from .options import FROM_DETECTOR, Span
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
    feed.normal_until = feed.last_time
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
    feed.normal_until = min((each.start for each in ended.values()), default=None)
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
        return f"{feed.name} starts afresh."
    if not has_dates:
        return f"{feed.name} is learnt again, from its next images on."
    limits = {"from": since, "up to": until}
    dates = " ".join(f"{word} {format_time(t)}" for word, t in limits.items() if t is not None)
    return f"{feed.name} is learnt again, on its images {dates}."


def relearn_as_it_was(history: History, feed: FeedRecord, span: Span, fps: float | None) -> bool:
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
    moments = [] if since is None else past.moments(history, feed.id, since, until, fps)
    if len(moments) < MIN_DISTINCT_IMAGES:
        if not is_faulty:
            _start_afresh(history, feed, None, None)
        return not is_faulty
    n_needed = past.count_filling(span, moments[::-1])
    can_go_on = (
        not is_faulty
        and n_needed >= len(moments)
        and (feed.learnt_until is None or feed.accepted_views > 0)
    )
    _start_afresh(
        history, feed, moments[-n_needed:][0].time, None if can_go_on else moments[-1].time
    )
    return True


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
    return f"{old} is now called {to}. The command or config of watch may call it that, or {feed.given_name}."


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


def _normal_times(feed: FeedRecord, incidents: list[Incident]) -> tuple[float | None, float, bool]:
    """Return from and until when a feed has shown its present normal view, and whether it has left that."""
    until = feed.normal_until or feed.learnt_until or math.inf
    starts_of_view = [] if feed.first_time is None else [feed.first_time]
    is_faulty = False
    for incident in incidents:
        # One that was only closed stands until the feed has been seen to be normal again.
        if incident.end is None or (incident.is_relearnt and incident.end > until):
            until, is_faulty = min(until, incident.start - 1e-3), True
        elif incident.view is not None:
            starts_of_view.append(incident.start)
    return max(starts_of_view, default=None), until, is_faulty


def _require_frames(
    history: History, feed: FeedRecord, since: float | None, until: float | None
) -> None:
    n_frames = len(past.moments(history, feed.id, since, until, None))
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
    feed.images_before_learning, feed.stride, feed.accepted_views = feed.images, 1, 0
    feed.has_video_snapshots = feed.takes_all_frames = False
    feed.key_frames_since = None
    feed.chosen_since, feed.chosen_until = since, until
    history.feeds.save(feed)
