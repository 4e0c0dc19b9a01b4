"""Filling the templates, and what differs between the live pages and the single file."""

from __future__ import annotations

import base64
import hashlib
import time
from typing import Any, Protocol

import jinja2
from markupsafe import Markup

from ...images.times import from_timestamp
from ..thumbnails import Shot
from ..words import counted, how_long
from . import phrases

_LOADER = jinja2.PackageLoader(__package__, "templates")
_TEMPLATES = jinja2.Environment(
    loader=_LOADER,
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_SCRIPT = _LOADER.get_source(_TEMPLATES, "page.js")[0]
_SCRIPT_HASH = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
# A page runs only its own script, and loads nothing from elsewhere.
CONTENT_POLICY = (
    "default-src 'none'; img-src 'self' data:; style-src 'unsafe-inline'; connect-src 'self'; "
    f"script-src 'sha256-{_SCRIPT_HASH}'; form-action 'self'; base-uri 'none'"
)


class Site(Protocol):
    """Where a page's links lead. One that `is_live` has buttons, and any other has commands to copy."""

    is_live: bool

    @property
    def wall_url(self) -> str:
        """The address of the wall."""

    def feed_url(self, feed: int) -> str:
        """Return the address of the feed with this id."""

    def incident_url(self, incident: str) -> str:
        """Return the address of an incident."""

    def picture_url(self, shot: Shot) -> str | None:
        """Return the address of a thumbnail, or None if it is not to be shown."""


def render(template: str, site: Site, **values: Any) -> bytes:
    """Return a page in UTF-8."""
    page = _TEMPLATES.get_template(template).render(
        site=site,
        policy=CONTENT_POLICY,
        script=Markup(_SCRIPT),
        made_at=time.time(),
        made=from_timestamp(time.time()),
        **values,
    )
    return page.encode(errors="backslashreplace")


_TEMPLATES.globals["labels"] = phrases.LABELS
_TEMPLATES.filters.update(
    state_of=phrases.state_of,
    outcome=phrases.outcome,
    what_is_seen=phrases.what_is_seen,
    capitalised=phrases.capitalised,
    day=phrases.day,
    minute=phrases.minute,
    percent=phrases.percent,
    how_long=how_long,
    counted=counted,
)
