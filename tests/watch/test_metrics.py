"""Prometheus metrics."""

import pytest
import requests
from support.commands import STORY
from support.filming import free_port, listening

from abn_drift.watch import metrics


@pytest.fixture(scope="module")
def scraped(story):
    port = free_port()
    with metrics.serving(story.state, "127.0.0.1", port, is_storage_failing=lambda: False):
        return requests.get(f"http://127.0.0.1:{port}/metrics").text.splitlines()


@pytest.mark.parametrize(
    "line",
    [
        f'abn_drift_images_total{{feed="gate"}} {len(STORY)}.0',
        'abn_drift_state{feed="gate",state="fault"} 1.0',
        'abn_drift_state{feed="gate",state="normal"} 0.0',
        'abn_drift_incidents_total{feed="gate"} 2.0',
        'abn_drift_open_incidents{feed="gate"} 1.0',
        'abn_drift_dropped_frames_total{feed="gate"} 0.0',
        'abn_drift_unreadable_files{feed="gate"} 0.0',
        "abn_drift_unsent_announcements 0.0",
    ],
)
def test_a_metric_shows_what_the_history_holds(line, scraped):
    assert line in scraped


def test_a_chosen_port_that_is_taken_is_an_error(story, story_state, watch_once):
    with listening() as address:
        done = watch_once(story_state, story.folder, "--metrics", address, status=2)
    assert "Pass another --metrics" in done.stderr


@pytest.mark.parametrize("suffix", ["", "_low", "_high"])
def test_the_latest_readings_are_metrics(scraped, suffix):
    assert f'abn_drift_reading{suffix}{{feed="gate",reading="brightness"}} ' in str(scraped)
