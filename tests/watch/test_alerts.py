"""Announcements, as a webhook gets them."""

import io
import re

import pytest
from support.commands import incidents, is_stored
from support.filming import wait_for, webhook
from support.histories import add_incident

from abn_drift.store.history import Thumbnail
from abn_drift.watch import alerts
from abn_drift.watch.alerts import Announcer


def news(messages):
    return [(each["type"], re.search(r"Incident (\w+)", each["message"])[1]) for each in messages]


@pytest.fixture
def start(history, tmp_path, monkeypatch):
    """A function that starts an announcer for a webhook. It makes only one last try."""
    monkeypatch.setattr(alerts, "_LAST_TRIES", 1)

    def start_announcer(address):
        url = f"json://user:hunter2@{address}/hook"
        announcer = Announcer(tmp_path, [url], pictures=False, out=io.StringIO())
        announcer.start(history)
        return announcer

    return start_announcer


def test_a_webhook_hears_of_each_start_and_end_in_order(story):
    blur, move = (incident["id"] for incident in incidents(story.state))
    assert news(story.messages) == [("failure", blur), ("success", blur), ("failure", move)]


def test_pictures_that_are_asked_for_come_only_with_an_incidents_start(story):
    assert [bool(message["attachments"]) for message in story.messages] == [True, False, True]


def test_a_webhooks_password_is_neither_shown_nor_stored(story):
    assert "hunter2" not in story.stdout + story.stderr + story.page
    assert not is_stored("hunter2", story.state)


def test_pictures_are_not_attached_unless_asked_for(history, gate, start):
    with webhook() as (address, messages):
        announcer = start(address)
        with history.transaction():
            incident = add_incident(history, gate, start=10)
            history.thumbnails.put(Thumbnail(gate.id, incident, 0, 10, b"a JPEG"))
        announcer.stop()
    assert [message["attachments"] for message in messages] == [[]]


def test_a_refused_announcement_is_tried_again_and_keeps_its_place(history, gate, start, caplog):
    with webhook(refusals=1) as (address, messages):
        announcer = start(address)
        incident = add_incident(history, gate, start=10, end=20)
        wait_for(lambda: len(messages) == 2, seconds=20)
        announcer.stop()
    assert news(messages) == [("failure", incident), ("success", incident)]
    assert "will be tried again" in caplog.text
    assert "hunter2" not in "".join(
        record.message for record in caplog.records if record.name == "abn_drift.watch"
    )


def test_an_announcement_that_cannot_be_sent_waits_for_the_next_run(history, gate, start):
    with webhook(refusals=2) as (address, messages):
        announcer = start(address)
        incident = add_incident(history, gate, start=10)
        announcer.stop()
        assert history.outbox.count_waiting() == 1
        announcer = start(address)
        wait_for(lambda: messages, seconds=20)
        announcer.stop()
    assert news(messages) == [("failure", incident)]
