"""Having an action carried out on a feed, whether or not `watch` runs.

A command or the page leaves a request in the history. Whoever holds the state folder's lock answers it: a
running `watch`, or else the one who asked.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from filelock import Timeout

from ..store.history import ACCEPT, VERSION, FeedRecord, History, Request
from . import actions
from .addresses import of_url, with_own_names
from .log import LOG
from .state_folder import lock_of, upgrade

_ANSWER_TIMEOUT = 120  # Seconds for which one who asks waits for the answer.
_POLL = 0.2  # Seconds between looks for one.


def ask(folder: Path, name: str, action: str = ACCEPT, **arguments: Any) -> str:
    """Have one of `actions.ACTIONS` carried out on the feed of this name or URL, and return the answer.

    Raises
    ------
    ValueError
        If there is no such feed, or the action is refused.
    TimeoutError
        If a `watch` holds the folder and does not answer.
    """
    with History(folder) as history:
        feed = find(history, name)
        if action != ACCEPT and history.version != VERSION:
            _upgrade_unless_watched(history)
        request = history.requests.add(feed.id, time.time(), action, **arguments)
        try:
            return _wait_for_answer(history, request)
        finally:  # A request that stayed could accept some later view, which nobody has seen.
            history.requests.remove(request)


def find(history: History, name: str) -> FeedRecord:
    """Return the feed of this name or URL, or raise a `ValueError` that lists the names."""
    with history.snapshot():
        if "://" in name:
            name = with_own_names([of_url(name)], history.feeds.tags())[0].name
        feed = history.feeds.given_as(name)
        if feed is None:
            names = sorted(each.name for each in history.feeds.all())
            raise ValueError(f"Expected the name of a feed, one of {names}. Pass one of those.")
    return feed


def carry_out(history: History, request: Request) -> str:
    """Run a request's action in the caller's transaction, and return the answer."""
    feed = history.feeds.get(request.feed)
    if feed is None:
        raise ValueError("Expected a feed, but this one has just been removed.")
    return actions.ACTIONS[request.action](history, feed, **request.keywords)


def answer_all(
    history: History, waiting: list[Request], act: Callable[[Request], str]
) -> list[Request]:
    """Answer each request in a transaction of its own, and return those that were carried out.

    The caller holds the folder's lock. `act` does as `carry_out` does.
    """
    done = []
    for request in waiting:
        try:
            with history.transaction():
                answer = act(request)
                history.requests.answer(request.id, answer, is_refused=False)
        except ValueError as error:
            history.requests.answer(request.id, str(error), is_refused=True)
        else:
            LOG.info("%s", answer)
            done.append(request)
    if done:
        actions.remove_leftovers(history)
    return done


def remove_abandoned(history: History) -> None:
    """Remove the requests of commands that were killed while they waited."""
    history.requests.remove_abandoned(asked_before=time.time() - _ANSWER_TIMEOUT)


def _upgrade_unless_watched(history: History) -> None:
    try:
        with lock_of(history.folder).acquire(timeout=_POLL):
            upgrade(history)
    except Timeout:
        raise ValueError(
            f"Expected this release's watch on {history.folder}, but an earlier one runs there, which can "
            "only accept. Restart it, and try again."
        ) from None


def _wait_for_answer(history: History, request_id: int) -> str:
    deadline = time.monotonic() + _ANSWER_TIMEOUT
    while time.monotonic() < deadline:
        with suppress(Timeout), lock_of(history.folder).acquire(timeout=_POLL):
            upgrade(history)
            remove_abandoned(history)
            answer_all(history, history.requests.unanswered(), partial(carry_out, history))
        with history.snapshot():
            request = history.requests.get(request_id)
        if request is None:  # A `watch` that started at the last moment took it for abandoned.
            break
        if request.is_refused:
            raise ValueError(request.answer)
        if request.answer is not None:
            return request.answer
    raise TimeoutError(
        f"The watch on {history.folder} did not answer in {_ANSWER_TIMEOUT} s, so nothing was changed. "
        "Try again."
    )
