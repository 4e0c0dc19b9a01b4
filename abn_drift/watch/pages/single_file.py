"""All the pages as one HTML file, which needs no network. It has commands to copy in place of buttons."""

from __future__ import annotations

import base64
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from ...atomic import replace_file
from ...store.history import History
from ..thumbnails import Shot
from .feed import feed_page
from .incident import IncidentPage, incident_page
from .rendering import render
from .wall import wall

# Only this many incidents get pictures, the open and the latest first. That is some 25 MB of thumbnails.
_MOST_ILLUSTRATED = 300


@dataclass
class _FileSite:
    """The `Site` whose links lead within the file, and which embeds pictures if it `has_images`."""

    history: History
    has_images: bool
    is_live: bool = False
    wall_url: str = "#top"

    def feed_url(self, feed: int) -> str:
        return f"#feed-{feed}"

    def incident_url(self, incident: str) -> str:
        return f"#incident-{incident}"

    def picture_url(self, shot: Shot) -> str | None:
        thumbnail = self.history.thumbnails.get(shot.feed, shot.owner, shot.slot)
        if thumbnail is None or not self.has_images:
            return None
        return f"data:image/jpeg;base64,{base64.b64encode(thumbnail.jpeg).decode()}"

    def command(self, action: str, name: str) -> str:
        """Return the shell command for an action on the feed or the incident of this name."""
        folder = str(self.history.folder.absolute())
        words = {"undo": ["accept", "--undo", folder], "relearn": ["feeds", folder, "relearn"]}
        end_of_options = ["--"] if name.startswith("-") else []
        return shlex.join(
            ["abn-drift", *words.get(action, [action, folder]), *end_of_options, name]
        )


def write(history: History, path: Path, images: bool = True) -> None:
    """Write the file, with thumbnails unless `images` is False."""
    with history.snapshot():
        illustrated = set(history.incidents.newest_ids(_MOST_ILLUSTRATED)) if images else set()
        all_feeds = wall(history, is_running=True)  # The file says when it was made.
        feeds = [feed_page(history, tile) for tile in all_feeds.tiles]
        incidents = [
            _with_fewer_pictures(
                incident_page(history, incident, feed.tile), incident.id in illustrated
            )
            for feed in feeds
            for incident in feed.incidents
        ]
        site = _FileSite(history, images)
        page = render("single_file.html", site, wall=all_feeds, feeds=feeds, incidents=incidents)
    replace_file(path, page)


def _with_fewer_pictures(page: IncidentPage, is_illustrated: bool) -> IncidentPage:
    """Keep the two pictures that are compared, or none."""
    if is_illustrated:
        return replace(page, pictures=dict(list(page.pictures.items())[:2]))
    return replace(
        page, pictures={}, clusters=[each._replace(pictures=[]) for each in page.clusters]
    )
