"""`abn-drift accept`.

The command leaves a request in the history. Whoever holds the state folder's lock answers it: a running
`watch`, or else the command itself.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from filelock import Timeout

from ..online.session import Session
from ..store.history import SILENT, FeedRecord, History
from ..store.sessions import SessionStore
from .addresses import of_url, with_own_names
from .log import LOG
from .state_folder import lock_of, upgrade

_PATIENCE = 120  # Seconds for which the command waits for its answer.
_POLL = 0.2  # Seconds between its looks for one.


def ask(folder: Path, name: str) -> str:
    """Have the present view of a feed accepted, given its name or URL, and return the answer for the user.

    Raises
    ------
    ValueError
        If there is no such feed, or its view cannot be accepted.
    TimeoutError
        If a `watch` holds the folder and does not answer.
    """
    with History(folder) as history:
        with history.snapshot():
            feeds = history.feeds.all()
        if "://" in name:
            tags = {feed.name: feed.address_tag for feed in feeds}
            name = with_own_names([of_url(name)], tags)[0].name
        ids = {feed.name: feed.id for feed in feeds}
        if name not in ids:
            raise ValueError(
                f"Expected the name of a feed, one of {sorted(ids)}. Pass one of those."
            )
        request = history.requests.add(ids[name], asked=time.time())
        try:
            return _wait_for_answer(history, folder, request)
        finally:  # A request that stayed could accept some later view, which nobody has seen.
            history.requests.remove(request)


def answer_all(history: History, accept_feed: Callable[[int], str]) -> None:
    """Answer each waiting request in a transaction of its own. The caller holds the folder's lock.

    `accept_feed` takes a feed's id, and returns the answer, or raises a ValueError that says why not.
    """
    for request in history.requests.unanswered():
        with history.transaction():
            try:
                answer = accept_feed(request.feed)
            except ValueError as error:
                history.requests.answer(request.id, str(error), is_refused=True)
            else:
                history.requests.answer(request.id, answer, is_refused=False)
                LOG.info("%s", answer)


def remove_abandoned(history: History) -> None:
    """Remove the requests of commands that were killed while they waited."""
    history.requests.remove_abandoned(asked_before=time.time() - _PATIENCE)


def accept(history: History, feed: FeedRecord, store: SessionStore, session: Session | None) -> str:
    """Make a feed's present view normal and end its incidents, in the caller's transaction.

    It returns the answer for the user. A feed that is still learning starts afresh, from that view.
    """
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
    for incident in ended:
        history.incidents.end(feed.id, str(incident.number), feed.last_time, accepted=True)
    store.write(session)
    feed.status = session.status
    history.feeds.save(feed)
    return f"The present view of {feed.name} is normal now. That ended {len(ended)} incident(s)."


def accept_stored(history: History, feed: int) -> str:
    """Call `accept` for the feed with this id, which is not running, on what the history holds of it."""
    store = SessionStore(history, feed)
    return accept(history, history.feeds.get(feed), store, store.read())


def _wait_for_answer(history: History, folder: Path, request_id: int) -> str:
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        with suppress(Timeout), lock_of(folder).acquire(timeout=_POLL):
            upgrade(history)
            answer_all(history, partial(accept_stored, history))
        request = history.requests.get(request_id)
        if request is None:  # A `watch` that started at the last moment took it for abandoned.
            break
        if request.is_refused:
            raise ValueError(request.answer)
        if request.answer is not None:
            return request.answer
    raise TimeoutError(
        f"The watch on {folder} did not answer in {_PATIENCE} s, so nothing was accepted. Try again."
    )
