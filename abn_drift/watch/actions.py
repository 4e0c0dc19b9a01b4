"""What an operator can do to a feed.

Each action works on what the history holds of the feed, in the caller's transaction, and the caller holds the
state folder's lock. It returns the answer for the user, or raises a `ValueError` that says why not.
"""

from __future__ import annotations

import shutil
from collections.abc import Callable

from ..online.incidents import OpenIncident
from ..store.history import ACCEPT, SILENT, FeedRecord, History
from ..store.sessions import SessionStore, forget_session
from .addresses import is_valid_name
from .relearning import relearn
from .training_frames import LEARNING, folder_of_frames
from .words import counted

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
        f"Reminders are off for {counted(len(chosen), 'incident')} of {feed.name}. "
        "You will still be told when an incident ends or a new one begins."
    )


def rename(history: History, feed: FeedRecord, to: str) -> str:
    """Give a feed another name. `watch` finds it under the old one too."""
    if not is_valid_name(to):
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
