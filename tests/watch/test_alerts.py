"""Announcements, as a webhook gets them."""

import io
import json
import re
import time
from contextlib import contextmanager, suppress
from dataclasses import replace

import pytest
from support.commands import STORY, aged, incidents, is_stored
from support.filming import free_port, listening, wait_for, webhook, write_days
from support.histories import BLUR, add_incident, sql

from abn_drift.store.history import SILENT, HistoryUnavailable, Thumbnail
from abn_drift.store.history.outbox import OutboxQueries
from abn_drift.watch import courier, recipients, summary
from abn_drift.watch.alerts import Announcer
from abn_drift.watch.options import Options
from abn_drift.watch.targets import Targets, targets_of


def news(messages):
    return [(each["type"], re.search(r"Incident (\w+)", each["message"])[1]) for each in messages]


def announcing(history, urls=(), webhooks=()):
    """Return an announcer that tells these URLs of every feed in the history."""
    targets = Targets(targets_of(urls, webhooks))
    options = Options(history.folder, keep=0, notify=tuple(urls), webhooks=tuple(webhooks))
    announcer = Announcer(history.folder, targets, io.StringIO())
    announcer.set_targets(history, targets, {feed.id: options for feed in history.feeds.all()})
    return announcer


@pytest.fixture
def start(history, tmp_path, monkeypatch):
    """A function that starts an announcer for a webhook. It makes only one last try."""
    monkeypatch.setattr(courier, "_WAITS_BEFORE_EXIT", [0])

    def start_announcer(address):
        url = f"json://user:hunter2@{address}/hook"
        return announcing(history, [url])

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


@contextmanager
def taking(answer):
    """Run a service that answers each message as a function says, and give its address and all that came."""
    messages = []

    def post(self):
        messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        status = answer(messages[-1])
        with suppress(ConnectionError):
            self.send_response(status)
            self.end_headers()

    with listening(do_POST=post) as address:
        yield address, messages


def announce(history, gate, url):
    """Announce one incident with all last tries, and return whether all recipients took it."""
    announcer = announcing(history, [url])
    add_incident(history, gate, start=10)
    return announcer.stop()


def test_a_refused_recipient_repeats_nothing_for_another_of_its_url(history, gate, caplog):
    with taking(lambda message: 403 if message["topic"] == "bad" else 200) as (address, messages):
        assert not announce(history, gate, f"ntfy://user:hunter2@{address}/good/bad")
    topics = [message["topic"] for message in messages]
    assert topics.count("good") == 1 and topics.count("bad") > 1
    (sentence,) = summary.undelivered(history)
    assert "could not be sent" in sentence and "403" in sentence
    assert "will be tried again. Failed to send" in caplog.text


@pytest.mark.slow
def test_a_webhook_that_takes_long_is_told_once(history, gate):
    with taking(lambda _: time.sleep(8) or 200) as (address, messages):
        assert announce(history, gate, f"json://{address}")
    assert len(messages) == 1


def test_a_webhook_that_never_answers_is_told_once_and_that_shows(history, gate, monkeypatch):
    monkeypatch.setattr("abn_drift.watch.messages.ANSWER_TIMEOUT", 0.2)
    with taking(lambda _: time.sleep(1) or 200) as (address, messages):
        assert not announce(history, gate, f"json://{address}")
        assert announce(history, gate, f"json://{address}")  # The incident is open already.
    assert len(messages) == 1
    assert "may not have arrived" in summary.as_text(history)


def test_a_history_that_cannot_record_an_announcement_does_not_repeat_it(
    history, gate, monkeypatch
):
    mark_sent, errors = OutboxQueries.mark_sent, [HistoryUnavailable("disk is full")] * 4

    def fail_at_first(outbox, announcement):
        if errors:
            raise errors.pop()
        mark_sent(outbox, announcement)

    monkeypatch.setattr(OutboxQueries, "mark_sent", fail_at_first)
    with webhook() as (address, messages):
        announcer = announcing(history, [f"json://{address}"])
        add_incident(history, gate, start=10)
        wait_for(lambda: not history.outbox.count_waiting(), seconds=20)
        announcer.stop()
    assert len(messages) == 1


def test_what_waits_for_a_wrong_url_goes_to_the_corrected_one_alone(
    story, watch_once, tmp_path, monkeypatch
):
    monkeypatch.setattr(courier, "_WAITS_BEFORE_EXIT", [0])
    with webhook() as (first, heard_first), webhook() as (second, heard_second):
        arguments = tmp_path / "state", story.folder, "--notify", f"json://{first}", "--notify"
        done = watch_once(*arguments, f"json://127.0.0.1:{free_port()}", status=2)
        assert "could not be sent" in done.stdout
        assert "could not be sent" not in watch_once(*arguments, f"json://{second}").stdout
    assert news(heard_first) == news(heard_second) == news(story.messages)


@pytest.mark.parametrize(
    "password", ["hun#ter", "hun/ter", "12/hunter", "p@ss/word", "12?ab", "1/a/"]
)
def test_a_password_that_would_go_elsewhere_is_refused(password):
    with pytest.raises(ValueError, match="%23 for #"):
        recipients.recipients_of([f"json://user:{password}@127.0.0.1/hook"])


@pytest.mark.parametrize(
    "url",
    [
        "mailto://user:secret@example.org/a@example.org?cc=b@example.org",
        "sendgrid://key:from@example.org/to@example.org",
        "matrix://user:secret@127.0.0.1/@other",
        "tgram://123456789:abcdefg_hijklmnop/@channel",
        "json://127.0.0.1:8080/hook?:to=me@example.org",
    ],
)
def test_an_address_or_a_user_in_a_url_is_no_password(url):
    assert recipients.recipients_of([url])


def test_what_waits_for_a_typo_goes_to_the_url_from_before_it(history, gate):
    for names in ["good"], ["typo"]:
        history.outbox.set_targets(names)
    add_incident(history, gate, start=10)
    history.outbox.set_targets(["good"])
    assert len(history.outbox.waiting_for("good")) == 1


def test_a_signal_does_not_wait_for_the_whole_outbox(history, gate, monkeypatch):
    monkeypatch.setattr(courier, "_URGENT_STOP_TIMEOUT", 0)
    with taking(lambda _: time.sleep(1) or 200) as (address, messages):
        announcer = announcing(history, [f"json://{address}"])
        with history.transaction():
            for number in range(20):
                add_incident(history, gate, start=10, key=str(number))
        wait_for(lambda: messages, seconds=20)
        assert not announcer.stop(is_urgent=True)
    assert (
        len(history.outbox.waiting_for(recipients.recipients_of([f"json://{address}"])[0].name))
        > 10
    )


def test_a_webhook_gets_each_incident_as_history_lists_it(story, watch_once, tmp_path):
    with webhook(refusals=1) as (address, posts):
        done = watch_once(
            tmp_path / "state", story.folder, "--webhook", f"http://me:hunter2@{address}/in"
        )
    blur, move = incidents(tmp_path / "state")
    assert [post["event"] for post in posts] == ["opened", "ended", "opened"]
    assert blur.items() <= posts[1].items() and move.items() <= posts[2].items()
    assert "HTTP status 503" in done.stderr
    assert "hunter2" not in done.stderr and not is_stored("hunter2", tmp_path / "state")


def test_a_test_reaches_each_recipient_once_and_names_one_that_is_down(story, watch_once, tmp_path):
    with webhook() as (address, posts):
        targets = "--notify", f"json://{address}", "--webhook", f"http://{address}"
        down = "--webhook", f"http://127.0.0.1:{free_port()}/hunter2"
        done = watch_once(
            tmp_path / "state", story.folder, *targets, *down, "--test-alerts", status=2
        )
    assert [post["title"] for post in posts] == ["watch: a test"] * 2
    outcomes = [line.partition(": ")[2] for line in done.stdout.splitlines()]
    assert outcomes == ["The test message was delivered."] * 2 + ["Connection refused."]
    assert not (tmp_path / "state").exists()


class TestJointSilences:
    @pytest.fixture
    def cameras(self, history):
        return [history.feeds.get_or_add(f"camera {number}") for number in range(5)]

    @staticmethod
    def silence(history, feeds, start=10):
        description = replace(BLUR, status="unknown", cause_kind=SILENT, cause=SILENT)
        with history.transaction():
            for feed in feeds:
                add_incident(history, feed, start, key=SILENT, description=description)

    def test_people_get_one_message_each_way_and_a_webhook_gets_all(self, history, cameras):
        with webhook() as (person, messages), webhook() as (program, posts):
            announcer = announcing(history, [f"json://{person}"], [f"http://{program}"])
            self.silence(history, cameras)
            for count, feed in enumerate(cameras, 1):  # They come back one by one.
                history.incidents.end(feed.id, SILENT, 100)
                wait_for(lambda: len(posts) == 5 + count, seconds=20)  # noqa: B023
            assert announcer.stop()
        titles = [message["title"].partition(":")[0] for message in messages]
        assert titles == ["5 feeds have fallen silent", "5 feeds are no longer silent"]
        assert all(feed.name in messages[0]["message"] for feed in cameras)

    def test_a_feed_that_stays_away_delays_the_others_news_only_so_long(
        self, history, cameras, start, monkeypatch
    ):
        monkeypatch.setattr(courier, "_OUTAGE_END_DELAY", 0.5)
        with webhook() as (address, messages):
            announcer = start(address)
            self.silence(history, cameras)
            history.incidents.end(cameras[0].id, SILENT, 100)
            wait_for(lambda: len(messages) == 2, seconds=20)
            announcer.stop()
        assert messages[1]["title"] == "camera 0: no longer silent"

    def test_outages_of_different_weeks_stay_apart(self, history, cameras, start):
        with webhook(refusals=1) as (address, messages):
            announcer = start(address)
            self.silence(history, cameras[:2])
            self.silence(history, cameras[2:], start=10 * 86400)
            wait_for(lambda: len(messages) == 2, seconds=20)
            announcer.stop()
        assert [message["title"][0] for message in messages] == ["2", "3"]

    def test_folders_that_are_nearly_overdue_join_the_one_that_is(self, watch_once, tmp_path):
        state, names = tmp_path / "state", ["a", "b", "c", "d"]
        folders = [aged(write_days(tmp_path / name, STORY[:60])) for name in names]
        watch_once(state, *folders)
        for name, hours in zip(names, [27, 25, 24, 12]):  # Their limit is 26 hours.
            sql(
                state,
                "UPDATE feeds SET arrived_at = ? WHERE name = ?",
                time.time() - 3600 * hours,
                name,
            )
        with webhook() as (address, messages):
            watch_once(state, *folders, "--notify", f"json://{address}")
        assert [message["title"][:7] for message in messages] == ["3 feeds"]


def test_what_waits_for_a_feeds_old_url_goes_to_no_other_feeds_new_one(history, gate):
    dock = history.feeds.get_or_add("dock")
    history.outbox.set_targets(["old"], {gate.id: ["old"]})
    add_incident(history, gate, start=10)
    history.outbox.set_targets(["of dock"], {gate.id: [], dock.id: ["of dock"]})
    history.outbox.set_targets(["of dock", "new"], {gate.id: ["new"], dock.id: ["of dock"]})
    assert [len(history.outbox.waiting_for(name)) for name in ("of dock", "new")] == [0, 1]


def test_an_alert_is_in_an_operators_words(story):
    texts = " ".join(message["message"] for message in story.messages)
    assert "after 3 days" in texts or "after 4 days" in texts
    assert "ccuracy" not in texts
