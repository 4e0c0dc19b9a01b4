"""A served feed's session: its times, its references and its errors. These need no server."""

import numpy as np
import pytest
from support.feeds import days
from support.mishaps import covered, elsewhere
from support.serving import NEW

from abn_drift import ABNDrift
from abn_drift.recording import descriptions
from abn_drift.reference.detector import Detector
from abn_drift.store.history import History, HistoryUnavailable
from abn_drift.store.sessions import SessionStore

pytest.importorskip("mlserver")

from abn_drift.serving.metrics import ModelMetrics  # noqa: E402
from abn_drift.serving.settings import RuntimeSettings  # noqa: E402
from abn_drift.serving.windows import BatchFeed  # noqa: E402

HEALTHY, LATER = np.split(days(12, seed=1), 2)
LOST = elsewhere(LATER)
NOON = 1_700_049_600.0


@pytest.fixture
def open_feed(tmp_path):
    """Opens a feed on a copy of a detector, always with the same state."""
    feeds = []

    def open_feed(cd, incidents=True):
        detector = Detector(cd._core.encoder, cd._core.references, cd._core.settings)
        settings = RuntimeSettings(batch_size=50, incidents=incidents, state_save_freq=1)
        metrics = ModelMetrics("feed", "", is_online=False)
        feeds.append(BatchFeed(detector, tmp_path / "window.safetensors", settings, metrics))
        return feeds[-1]

    yield open_feed
    for feed in feeds:
        feed.close()


@pytest.fixture
def history(tmp_path):
    (tmp_path / "history-window").mkdir()
    with History(tmp_path / "history-window", create=True) as history:
        yield history


def send(feed, x, arrived=None):
    return feed.take(feed.observe(x), arrived)


def stored_session(history):
    (feed,) = history.feeds.all()
    return SessionStore(history, feed).read()


def digests(references):
    return [reference.rows["digest"] for reference in references.conditions]


def fail(*_):
    raise HistoryUnavailable("database or disk is full")


def test_single_images_are_timed_by_their_arrival(camera, open_feed, history):
    feed = open_feed(camera)
    for index in range(3):
        send(feed, HEALTHY[[index]], NOON + 0.25 * index)
    assert stored_session(history).pace.clock == pytest.approx(0.5)


def test_the_images_of_one_request_count_as_files_that_were_copied(camera, open_feed, history):
    send(open_feed(camera), HEALTHY[:3], NOON)
    assert stored_session(history).pace.clock == 10


def test_readings_are_kept(camera, open_feed, history):
    feed = open_feed(camera)
    for index in range(14):
        send(feed, HEALTHY[[index]], NOON + 7200 * index)
    (record,) = history.feeds.all()
    assert history.readings.of_feed(record.id)


def test_incidents_change_no_test_and_can_be_switched_within_a_window(cd, open_feed):
    send(open_feed(cd), NEW[:20])
    send(open_feed(cd, incidents=False), NEW[20:40])
    assert send(open_feed(cd), NEW[40:50])["p_val"] == pytest.approx([cd.score(NEW[:50])[0]])


def test_updates_of_the_reference_never_reach_the_session(cd, open_feed, history):
    updating = ABNDrift.from_config({**cd.get_config(), "update_x_ref": {"last": 400}})
    saved = digests(updating._core.references)
    send(open_feed(updating), NEW[:100])
    restarted = open_feed(updating)
    assert not np.array_equal(digests(restarted._detector.references), saved)
    np.testing.assert_equal(digests(stored_session(history).references), saved)


@pytest.mark.parametrize("incidents_at_accept", [True, False])
def test_an_accept_gives_the_session_the_servers_references(
    camera, open_feed, history, incidents_at_accept
):
    send(open_feed(camera), np.concatenate([HEALTHY, LOST[:36]]))
    feed = open_feed(camera, incidents_at_accept)
    feed.accept(feed.observe(LOST))
    if not incidents_at_accept:
        open_feed(camera)
    np.testing.assert_equal(
        digests(stored_session(history).references), digests(feed._detector.references)
    )
    assert [incident.accepted for incident in history.incidents.all()] == [True]


def test_an_incident_that_cannot_be_described_opens_with_its_kind(camera, open_feed, monkeypatch):
    monkeypatch.setattr(descriptions, "describe", fail)
    found = send(open_feed(camera), np.concatenate([HEALTHY, LOST[:36]]))
    assert found["incident"].tolist() == ["wrong view"]


def test_a_request_that_cannot_be_written_is_answered_and_the_next_goes_on(
    camera, open_feed, history, monkeypatch
):
    feed = open_feed(camera)
    send(feed, HEALTHY)
    with monkeypatch.context() as patch:
        patch.setattr(SessionStore, "write", fail)
        found = send(feed, covered(LATER[:36]))
    assert found["is_drift"].tolist() == [1]
    assert found["feed_status"].tolist() == ["unknown"]
    assert send(feed, covered(LATER[36:]))["feed_status"].tolist() == ["fault"]
    assert len(history.incidents.all()) == 1
