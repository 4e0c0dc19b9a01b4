"""`abn-drift ui`: who may use it, its addresses and its buttons."""

import html
import re
import signal
from urllib.parse import urljoin

import numpy as np
import pytest
import requests
from support.browsing import browsing, needs_chromium, overflow_of, serving
from support.commands import STORY, aged, feeds, incidents, invoke, watching
from support.feeds import days
from support.filming import listening, wait_for, write_days
from support.histories import copy_of_version_1, sql

from abn_drift.ui.access import Access
from abn_drift.ui.app import create_app
from abn_drift.watch.state_folder import lock_of


def client_of(state):
    """Return a client that has come with the token."""
    client = create_app(state, Access("the token", ["proxy.example"], 80)).test_client()
    client.get("/", query_string={"token": "the token"})
    return client


def crawl(client):
    """Return the answer at each address that can be reached from the wall."""
    answers, waiting = {}, ["/"]
    while waiting:
        address = waiting.pop()
        if address not in answers:
            answer = answers[address] = client.get(address)
            if answer.mimetype == "text/html":
                found = re.findall(r'(?:href|src)="((?!data:|#).*?)"', answer.text)
                waiting += map(html.unescape, found)
    return answers


def form_of(client, action):
    """Return the address and the fields of a button on the first feed's page."""
    form = re.search(
        f'action="(/feeds/1/{action})">(.*?)</form>', client.get("/feeds/1").text, re.S
    )
    fields = re.findall(r'name="(\w+)" value="(.*?)"', form[2])
    return form[1], {name: html.unescape(value) for name, value in fields}


def press(client, action, **fields):
    address, form = form_of(client, action)
    return client.post(address, data=form | fields, follow_redirects=True).text


@pytest.fixture
def client(story_state):
    return client_of(story_state)


def test_every_address_is_its_own_and_needs_the_token(client):
    answers = crawl(client)
    assert {address.split("/")[1] for address in answers} == {"", "feeds", "incidents", "pictures"}
    assert {answer.status_code for answer in answers.values()} == {200}
    stranger = client.application.test_client()
    for address in [*answers, "/nowhere", "/?token=wrong", "/?token=%C3%A9"]:
        assert stranger.get(address).status_code == 403


def test_no_page_speaks_of_p_values_or_of_accuracy_without_a_model(client):
    text = " ".join(each.text for each in crawl(client).values() if each.mimetype == "text/html")
    assert not re.search(r"p.val|\bp =|ccuracy", text)


@pytest.mark.parametrize(
    "host, status",
    [
        ("evil.example", 403),
        ("127.0.0.1.evil.example:80", 403),
        ("[::1]:80", 200),
        ("proxy.example", 200),
    ],
)
def test_a_name_that_another_site_points_here_is_refused(host, status, client):
    headers = {"Host": host, "Authorization": "Bearer the token"}
    assert client.get("/", headers=headers).status_code == status


@pytest.mark.parametrize(
    "headers, fields",
    [
        ({}, {"key": ""}),
        ({"Origin": "http://evil.example"}, {}),
        ({"Sec-Fetch-Site": "same-site"}, {}),
    ],
)
def test_a_button_is_pressed_only_from_its_page(headers, fields, client, story_state):
    address, form = form_of(client, "accept")
    assert client.post(address, data=form | fields, headers=headers).status_code == 403
    assert client.get(address, query_string=form).status_code == 405
    assert feeds(story_state)["gate"]["state"] == "fault"


def test_it_says_whether_watch_runs(client, story_state):
    assert "watch is not running" in client.get("/").text
    with lock_of(story_state):
        assert "watch is not running" not in client.get("/").text


def test_each_button_works_with_no_watch(client):
    assert "Fault, acknowledged" in press(client, "acknowledge")
    assert "Fault, accepted" in press(client, "accept")
    assert "opened 1 incident again" in press(client, "undo")
    assert "Expected a time" in press(client, "relearn", since="01/02/2024")
    assert "Fault, closed" in press(client, "relearn")


def test_a_button_does_nothing_once_the_feed_has_changed(client, story_state):
    address, form = form_of(client, "accept")
    sql(story_state, "UPDATE incidents SET end = NULL")
    assert "Nothing was done" in client.post(address, data=form, follow_redirects=True).text
    assert not any(each["accepted"] for each in incidents(story_state))


def test_ignored_areas_are_drawn_on_each_page(client, story_state):
    sql(story_state, "UPDATE feeds SET ignored = '[[0, 0, 0.4, 0.08]]'")
    pages = [each.text for each in crawl(client).values() if each.mimetype == "text/html"]
    assert all("right: 60.00%; bottom: 92.00%" in page for page in pages)


@pytest.mark.parametrize(
    "address", ["/feeds/2", f"/feeds/{10**30}", "/incidents/none", "/pictures/1/latest/99.jpg"]
)
def test_what_is_not_there_is_not_found(address, client):
    assert client.get(address).status_code == 404


def test_version_1_and_an_empty_history_are_shown_as_they_are(history, tmp_path):
    old = copy_of_version_1(tmp_path)
    assert {answer.status_code for answer in crawl(client_of(old)).values()} == {200}
    assert sql(old, "PRAGMA user_version") == [(1,)]
    assert "No feed has been watched yet" in client_of(tmp_path).get("/").text


def test_the_command_prints_an_address_of_this_machine_with_its_token(story_state):
    with serving(story_state) as address:
        port = re.fullmatch(r"http://127\.0\.0\.1:(\d+)/\?token=[\w-]{40,}", address)[1]
        assert "gate" in requests.get(address).text
        assert requests.get(urljoin(address, "/feeds/1")).status_code == 403
        assert (
            "another --host or --port" in invoke("ui", story_state, "--port", port, status=2).stderr
        )


@pytest.mark.slow
@needs_chromium
def test_an_operator_goes_from_a_fault_to_a_quiet_feed(saved_camera, tmp_path):
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    state, folder = tmp_path / "state", aged(write_days(tmp_path / "gate", STORY[:48]))
    with watching(
        folder, "--state", state, "--detector", saved_camera, "--metrics", "off"
    ) as watch:
        wait_for(lambda: feeds(state))
        with serving(state) as address, browsing(width=375) as tab:
            tab.goto(address)
            expect(tab.locator(".tile .state")).to_have_text("Normal")
            assert "token" not in tab.url
            write_days(folder, np.roll(days(3, 2), 2, 2), first=48)
            wait_for(lambda: feeds(state)["gate"]["images"] == 84)
            expect(tab.locator(".tile .state")).to_have_text("Fault")  # It refreshes by itself.

            tab.get_by_role("link", name="Check the camera's mount").click()
            shown = tab.locator(".shots figure:visible strong")
            expect(shown).to_have_text(["Before", "Now"])
            assert overflow_of(tab) == 0
            tab.get_by_label("Side by side").focus()
            for key, caption in (
                ("ArrowRight", "Before"),
                ("ArrowRight", "Now"),
                ("ArrowLeft", "Before"),
            ):
                tab.keyboard.press(key)
                expect(shown).to_have_text([caption])
            with tab.expect_response(tab.url):  # A refresh keeps the choice and the focus.
                pass
            tab.wait_for_timeout(500)
            tab.keyboard.press("ArrowRight")
            expect(shown).to_have_text(["Now"])

            tab.get_by_role("button", name="Accept this view as normal").click()
            expect(tab.get_by_role("status")).to_contain_text("is normal now")
            write_days(folder, np.roll(days(4, 3), 2, 2), first=84)
            expect(tab.locator(".lead")).to_contain_text("132 pictures")
            expect(tab.locator(".lead .state")).to_have_text("Normal")
            assert [each["accepted"] for each in incidents(state)] == [True]
            assert overflow_of(tab) == 0

            tab.get_by_role("link", name="All", exact=True).focus()
            tab.keyboard.press("Tab")  # The timeline's incident comes next.
            tab.keyboard.press("Enter")
            expect(tab.locator("h1")).to_contain_text("gate had a fault for")
            watch.send_signal(signal.SIGKILL)
            expect(tab.locator("main .banner")).to_contain_text("watch is not running")


@pytest.mark.slow
@needs_chromium
def test_a_page_of_another_origin_can_neither_press_nor_see(story_state):
    with serving(story_state) as address, browsing() as tab:
        tab.goto(address)
        picture = tab.evaluate("document.images[0].src")
        page = (
            f'<img src="{picture}"><form method="post" action="{urljoin(address, "/feeds/1/accept")}">'
            "<button>Go</button></form>"
        )

        def get(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(page.encode())

        with listening(do_GET=get) as other:
            tab.goto(f"http://{other}/")
            assert tab.evaluate("document.images[0].naturalWidth") == 0
            tab.click("button")
            assert "Expected a button of this page" in tab.inner_text("body")
    assert feeds(story_state)["gate"]["state"] == "fault"


@pytest.mark.slow
@needs_chromium
def test_a_page_whose_server_has_gone_says_that_it_is_old(story_state):
    with browsing() as tab:
        tab.clock.install()
        with serving(story_state) as address:
            tab.goto(address)
        tab.clock.fast_forward("20:00")
        tab.wait_for_selector("#stale")
        assert "20 minutes ago" in tab.inner_text("#stale")
