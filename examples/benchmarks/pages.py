"""Times the pages of `abn-drift ui` on made-up histories: one feed, and a hundred with a year of readings."""

import argparse
import io
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image
from tables import table

from abn_drift.images.times import DAY, from_timestamp
from abn_drift.store.history import History, IncidentDescription, Reading
from abn_drift.ui.access import Access
from abn_drift.ui.app import create_app
from abn_drift.watch.pages import single_file
from abn_drift.watch.thumbnails import FeedThumbnails

HOUR = 3600
READINGS = [
    *("brightness", "contrast", "sharpness", "noise", "colour_cast"),
    *("view_match", "shift_x", "shift_y", "changed_area", "unfamiliar_share"),
    *("confidence", "estimated_accuracy", "share/good", "share/defect"),
]
BLUR = IncidentDescription("fault", "blur", "blur: softer", "Check the focus", "", "unclear")
TURNS = 5


def add_feed(history, name, jpeg, step):
    """Add a year with readings `step` seconds apart, a gap each night, and an incident each week."""
    feed = history.feeds.get_or_add(name)
    feed.last_time, feed.arrived_at = from_timestamp(time.time()), time.time()
    feed.first_time = feed.learnt_until = feed.last_time - 365 * DAY
    feed.status, feed.images = "normal", 365 * 16
    rng = np.random.default_rng(feed.id)
    for moment in np.arange(feed.first_time, feed.last_time, step):
        for reading, value in zip(READINGS, rng.normal(0.5, 0.04, len(READINGS))):
            history.readings.add(Reading(feed.id, moment, reading, value, 0.4, 0.6))
    thumbnails = FeedThumbnails(history, feed.id)
    for number, day in enumerate(np.arange(feed.first_time, feed.last_time - DAY, DAY)):
        for moment in day, day + 16 * HOUR:
            history.stretches.add_image(feed.id, moment, "tested", 16 * HOUR * (moment > day))
            if number % 7 == 0:
                thumbnails.add_latest(moment, jpeg)
        if number % 7 == 0:
            start = day + HOUR
            incident = history.incidents.open(feed, "1", BLUR, start=start, noticed=start)
            thumbnails.illustrate(incident, start)
            history.incidents.end(feed.id, "1", day + DAY)
    history.feeds.save(feed)
    return incident


def seconds_of(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def works(state, n_feeds, step):
    """Make a history, and return a function for each page."""
    file = io.BytesIO()
    Image.fromarray(load_sample_image("china.jpg")).save(file, "JPEG")
    state.mkdir()
    with History(state, create=True) as history, history.transaction():
        for number in range(n_feeds):
            incident = add_feed(history, f"camera {number}", file.getvalue(), step)
    client = create_app(state, Access("token", [], 0)).test_client()

    def get(path):
        assert client.get(path, query_string={"token": "token"}).status_code == 200

    def write_file():
        with History(state) as history:
            single_file.write(history, state / "page.html")

    return {
        "the wall": lambda: get("/"),
        "a feed's year": lambda: get("/feeds/1"),
        "an incident": lambda: get(f"/incidents/{incident}"),
        "`--html`": write_file,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--feeds", type=int, default=100)
    args = parser.parse_args()
    rows = []
    for title, step in ("daily", DAY), ("hourly", HOUR):
        with tempfile.TemporaryDirectory() as folder:
            sides = [works(Path(folder, str(n)), n, step) for n in (args.feeds, 1)]
            for page in sides[0]:
                turns = [[seconds_of(side[page]) for side in sides] for _ in range(TURNS)]
                many, one = (1000 * statistics.median(each) for each in zip(*turns))
                rows.append([page, title, f"{many / one:.1f} ({many:,.0f} / {one:,.0f} ms)"])
    table("The pages", ["page", "readings", f"{args.feeds} feeds / one"], rows)
