"""The routes of the live pages, their pictures and their buttons."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from http import HTTPStatus
from pathlib import Path
from typing import Any

from flask import (
    Blueprint,
    Flask,
    Response,
    abort,
    current_app,
    flash,
    get_flashed_messages,
    redirect,
    request,
    url_for,
)
from werkzeug.exceptions import HTTPException, ServiceUnavailable

from ..images.times import DAY
from ..store.history import History, HistoryUnavailable
from ..watch.pages import wall
from ..watch.pages.feed import feed_page
from ..watch.pages.incident import incident_page
from ..watch.pages.rendering import render
from ..watch.state_folder import is_held, note_viewed
from ..watch.thumbnails import Shot
from ..watch.words import parse_time
from .access import Access

# How far back a feed's page can look, in seconds.
_SPANS = {"day": DAY, "week": 7 * DAY, "month": 31 * DAY, "year": 366 * DAY, "all": math.inf}
_INCIDENTS_PER_PAGE = 50
_NUMBER = "int(max=9223372036854775807)"  # SQLite takes no larger one.

pages = Blueprint("pages", __name__)


def create_app(state: Path, access: Access) -> Flask:
    """Return the application that serves a state folder."""
    app = Flask(__name__, static_folder=None)
    app.config.update(STATE=state, FORM_KEY=access.form_key)
    access.guard(app)
    app.register_blueprint(pages)
    return app


class _LiveSite:
    """The `Site` of one request."""

    is_live = True

    @cached_property
    def is_running(self) -> bool:
        return is_held(current_app.config["STATE"])

    @property
    def wall_url(self) -> str:
        return url_for(".all_feeds")

    @property
    def form_key(self) -> str:
        return current_app.config["FORM_KEY"]

    def feed_url(self, feed: int) -> str:
        return url_for(".one_feed", feed=feed)

    def incident_url(self, incident: str) -> str:
        return url_for(".one_incident", incident=incident)

    def picture_url(self, shot: Shot) -> str:
        """Return a thumbnail's URL. It holds the picture's time, so that no cache gives a stale one."""
        return url_for(".picture", **shot._asdict())

    def action_url(self, feed: int, action: str) -> str:
        return url_for(".act", feed=feed, action=action)

    def messages(self) -> list[Any]:
        return get_flashed_messages(with_categories=True)


@pages.get("/")
def all_feeds() -> bytes:
    """Show the wall."""
    site = _LiveSite()
    with _reading() as history:
        return render("wall.html", site, wall=wall.wall(history, site.is_running))


@pages.get(f"/feeds/<{_NUMBER}:feed>")
def one_feed(feed: int) -> bytes:
    """Show a feed's last `span`, and its incidents after the first `skip`."""
    site = _LiveSite()
    span = request.args.get("span", "all")
    skip = max(request.args.get("skip", 0, type=int), 0)
    if span not in _SPANS:
        abort(HTTPStatus.BAD_REQUEST, f"Expected a span among {', '.join(_SPANS)}.")
    with _reading() as history:
        page = feed_page(history, _tile(history, feed, site), _SPANS[span])
    spans = [
        (each.title(), url_for(".one_feed", feed=feed, span=each), each == span) for each in _SPANS
    ]
    listed = slice(skip, skip + _INCIDENTS_PER_PAGE)
    older_url = url_for(".one_feed", feed=feed, span=span, skip=listed.stop)
    return render("feed.html", site, page=page, spans=spans, listed=listed, older_url=older_url)


@pages.get("/incidents/<incident>")
def one_incident(incident: str) -> bytes:
    """Show an incident."""
    site = _LiveSite()
    with _reading() as history:
        try:
            found = history.incidents.get(incident)
        except LookupError:
            abort(HTTPStatus.NOT_FOUND, "There is no such incident. It may have been removed.")
        page = incident_page(history, found, _tile(history, found.feed, site))
    return render("incident.html", site, page=page)


@pages.get(f"/pictures/<{_NUMBER}:feed>/<owner>/<{_NUMBER}:slot>.jpg")
def picture(feed: int, owner: str, slot: int) -> Response:
    """Give a thumbnail."""
    with _reading() as history:
        thumbnail = history.thumbnails.get(feed, owner, slot)
    if thumbnail is None:
        abort(HTTPStatus.NOT_FOUND, "There is no such picture.")
    headers = {"Cache-Control": "private, max-age=600"}
    return Response(thumbnail.jpeg, mimetype="image/jpeg", headers=headers)


@pages.post(f"/feeds/<{_NUMBER}:feed>/<any(accept, undo, acknowledge, relearn):action>")
def act(feed: int, action: str) -> Any:
    """Carry out what a button says, unless the feed has changed since its page was made."""
    # The import takes a second, and few visits need it.
    from ..watch.action_requests import ask

    site = _LiveSite()
    with _reading() as history:
        tile = _tile(history, feed, site)
    try:
        if request.form.get("seen") != tile.fingerprint:
            raise ValueError(
                f"Nothing was done, because {tile.record.name} has changed since that page was shown. Look "
                "at it again."
            )
        answer = ask(current_app.config["STATE"], tile.record.name, action, **_arguments(action))
    except (ValueError, OSError, HistoryUnavailable) as error:
        flash(str(error), "bad")
    else:
        flash(answer, "good")
    return redirect(site.feed_url(feed), HTTPStatus.SEE_OTHER)


@pages.app_errorhandler(HTTPException)
def _in_plain_words(error: HTTPException) -> Response:
    return Response(error.description, error.code, mimetype="text/plain")


@contextmanager
def _reading() -> Iterator[History]:
    """Give the history as it stands. Each request opens it anew, since any thread may answer one."""
    try:
        history = History(current_app.config["STATE"])
    except (OSError, ValueError, HistoryUnavailable) as error:
        raise ServiceUnavailable(str(error)) from error
    note_viewed(history.folder)
    with history, history.snapshot():
        yield history


def _tile(history: History, feed: int, site: _LiveSite) -> wall.Tile:
    record = history.feeds.get(feed)
    if record is None:
        abort(HTTPStatus.NOT_FOUND, "There is no such feed. It may have been removed.")
    return wall.tile(history, record, site.is_running)


def _arguments(action: str) -> dict[str, Any]:
    """Return the arguments that the request's form gives an action."""
    form = request.form
    if action == "acknowledge":
        return {"incident": form.get("incident")}
    if action == "relearn":
        dates = {name: form[name] for name in ("since", "until") if form.get(name)}
        return {name: parse_time(text, is_last=name == "until") for name, text in dates.items()}
    return {}
