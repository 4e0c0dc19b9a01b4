"""A state folder of `watch` that a release wrote opens whole in every later one.

Its position, past incidents and waiting alerts are kept, it keeps its false-alarm promise, and it finds
clear drift. Future incidents may improve, so these tests leave alone what the fixtures recorded of those.
"""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
from support import FIXTURES, ROOT, assert_rate
from support.commands import feeds, incidents, invoke
from support.feeds import blurred, to_bytes, view
from support.filming import as_jpeg, snapshot_camera, wait_for, webhook
from support.histories import sql
from support.mishaps import elsewhere
from support.released import camera_days, copy_of_state, grey_days, released, turned_days, watch

from abn_drift import load_detector
from abn_drift.store import history
from abn_drift.store.history import History
from abn_drift.watch.options import Options
from abn_drift.watch.streams import StreamReader

N_CLEAN_DAYS = 20
FALSE_INCIDENTS_A_DAY = 0.02  # What `watch` promises for each period.


@pytest.fixture(scope="module", params=released("history-*"), ids=lambda f: f.name)
def folder(request):
    return request.param


def recorded_of(folder):
    """Return a fixture's incidents, and the images and options that `gate` had. Version 1 has defaults."""
    return {"images": 288, "options": [], **json.loads((folder / "results.json").read_text())}


@pytest.fixture(scope="module")
def past(folder):
    return recorded_of(folder)["before"]


@pytest.fixture(scope="module")
def resumed(folder, tmp_path_factory):
    """What a copy of the state folder held as `watch` went on: with the fixture's later frames and more
    clean days, and then with blurred ones."""
    scratch = tmp_path_factory.mktemp("resumed")
    state = copy_of_state(folder, scratch)
    later = np.load(folder / "later.npz")
    days = camera_days if folder.name == "history-1" else grey_days
    clean = np.concatenate([later["gate"], days(N_CLEAN_DAYS - 3, 100)])
    options = recorded_of(folder)["options"]
    watch(state, scratch / "clean", *options, gate=clean, dock=later["dock"])
    found = SimpleNamespace(feeds=feeds(state), after_clean=incidents(state), n_clean=len(clean))
    watch(state, scratch / "blurred", *options, gate=blurred(days(3, 101)))
    found.after_blur = incidents(state)
    return found


def new_among(found, earlier):
    known = {incident["id"] for incident in earlier}
    return [incident for incident in found if incident["id"] not in known]


def test_it_opens_with_its_past_incidents(folder, past, tmp_path):
    assert incidents(copy_of_state(folder, tmp_path)) == past


def test_watch_keeps_the_past_incidents(resumed, past):
    by_id = {incident["id"]: incident for incident in resumed.after_blur}
    *ended, standing = past
    assert [by_id[each["id"]] for each in ended] == ended
    assert by_id[standing["id"]]["start"] == standing["start"]


def test_each_feed_goes_on_from_its_position(folder, resumed):
    assert resumed.feeds["gate"]["images"] == recorded_of(folder)["images"] + resumed.n_clean
    assert (resumed.feeds["dock"]["state"], resumed.feeds["dock"]["images"]) == ("learning", 6)


def test_it_keeps_its_false_alarm_promise(resumed, past):
    n_false = len(new_among(resumed.after_clean, past))
    assert_rate([day < n_false for day in range(N_CLEAN_DAYS)], FALSE_INCIDENTS_A_DAY)


def test_it_still_finds_the_blur_that_it_found(resumed):
    assert new_among(resumed.after_blur, resumed.after_clean)


def test_a_waiting_alert_of_version_1_is_sent(tmp_path):
    state = copy_of_state(FIXTURES / "history-1", tmp_path)
    with closing(sqlite3.connect(state / history.FILE)) as database, database:
        database.execute(
            "INSERT INTO announcements VALUES ('790ab4a037', 'opened', ?, 0, 0)", [history.PRINTED]
        )
    printed = watch(state, tmp_path, gate=np.load(FIXTURES / "history-1" / "later.npz")["gate"][:1])
    assert "blur: softer than the reference" in printed


def readings_of(state):
    with history.History(state) as opened:
        return {each.name for each in opened.readings.of_feed(feeds(state)["gate"]["id"])}


def test_an_open_incident_of_version_1_stands_and_its_view_is_not_learnt(tmp_path):
    state = copy_of_state(FIXTURES / "history-1", tmp_path)
    before = incidents(state)
    watch(state, tmp_path / "moved", gate=np.roll(camera_days(8, 100), 2, 2))
    assert incidents(state) == before
    assert "view_match" not in readings_of(state)


def test_a_feed_of_version_1_gains_its_view_from_normal_frames(tmp_path):
    state = copy_of_state(FIXTURES / "history-1", tmp_path)
    watch(state, tmp_path / "clean", gate=camera_days(6, 100))
    assert incidents(state)[-1]["end"] is not None
    assert "view_match" in readings_of(state)
    watch(state, tmp_path / "lost", gate=elsewhere(camera_days(2, 101)))
    assert incidents(state)[-1]["status"] == "fault"
    assert incidents(state)[-1]["end"] is None


@pytest.fixture
def version_2(tmp_path):
    """A copy of the state folder of version 2, and a function that gives `gate` more frames."""
    (folder,) = released("history-2")
    state = copy_of_state(folder, tmp_path)

    def go_on(frames, *options):
        watch(state, tmp_path / "frames", *recorded_of(folder)["options"], *options, gate=frames)

    return state, go_on


def test_a_waiting_alert_of_version_2_is_sent(version_2):
    state, go_on = version_2
    with webhook() as (address, messages):
        go_on(np.roll(turned_days(1, 100)[:1], 4, 2), "--notify", f"json://{address}")
    (message,) = messages
    assert f"Incident {incidents(state)[-1]['id']} began" in message["message"]


def test_an_open_incident_of_version_2_stands_while_its_fault_does(version_2):
    state, go_on = version_2
    standing = incidents(state)[-1]["id"]
    go_on(np.roll(turned_days(3, 100), 4, 2))
    assert standing in [each["id"] for each in incidents(state) if each["end"] is None]


def test_an_accepted_view_of_version_2_is_still_normal(version_2):
    state, go_on = version_2
    assert feeds(state)["gate"]["accepted_views"] == 1
    go_on(turned_days(3, 100))
    assert feeds(state)["gate"]["status"] == "normal"


def tables_of(state):
    with closing(sqlite3.connect(state / history.FILE)) as database:
        return dict(database.execute("SELECT name, sql FROM sqlite_master"))


def test_every_earlier_version_has_a_fixture():
    for version in range(1, history.VERSION):
        assert released(f"history-{version}")


def test_the_tables_change_only_with_the_version(tmp_path):
    """Until the present version has a fixture, its tables are still free to change."""
    for frozen in released(f"history-{history.VERSION}/state"):
        with history.History(tmp_path, create=True):
            assert tables_of(tmp_path) == tables_of(shutil.copytree(frozen, tmp_path / "copy"))


@pytest.mark.slow
def test_a_snapshot_feed_of_commit_d20d694_keeps_its_name_and_its_pixels(tmp_path):
    """That commit decoded snapshots as video. The state folder is of its own making."""
    archive = subprocess.run(
        ["git", "archive", "d20d694", "abn_drift"], cwd=ROOT, capture_output=True
    )
    if archive.returncode:
        pytest.skip("needs the repository's history")
    subprocess.run(["tar", "x"], cwd=tmp_path, input=archive.stdout, check=True)
    # That commit passes an argument which PyAV has since dropped.
    code = (
        "import sys, av; sys.modules['tensorflow'] = None; opened = av.open\n"
        "av.open = lambda *a, metadata_errors=None, **k: opened(*a, **k)\n"
        "from abn_drift.cli import main; [main(sys.argv[1:]) for _ in range(5)]"
    )
    rng = np.random.default_rng(0)
    frames = (to_bytes(view(48) + rng.normal(0, 4, (48, 48, 3))) for _ in count())
    with snapshot_camera(as_jpeg(frame, 75, 2) for frame in frames) as address:
        arguments = (
            "watch",
            f"http://{address}/gate/now.jpg",
            "--state",
            tmp_path / "state",
            "--once",
        )
        arguments += "--learn", "48", "--fps", "50", "--backend", "pytorch"
        subprocess.run([sys.executable, "-c", code, *arguments], cwd=tmp_path, check=True)
        (name,) = feeds(tmp_path / "state")
        assert sql(tmp_path / "state", "PRAGMA user_version") == [(1,)]
        assert feeds(tmp_path / "state")[name]["learnt_until"] is not None

        for _ in range(4):
            invoke(*arguments)
        assert list(feeds(tmp_path / "state")) == [name]
        assert incidents(tmp_path / "state") == []

        detector = load_detector(tmp_path / "state" / "network")
        p_values = {}
        for as_learnt in True, False:
            with History(tmp_path / "state") as history:
                record = history.feeds.named(name)
            record.has_video_snapshots &= as_learnt
            reader = StreamReader(arguments[1], record, Options(None, keep=0, fps=200))
            taken = []
            with closing(reader):
                wait_for(lambda r=reader, t=taken: t.extend(r.take(24)) or len(t) >= 36)
            p_values[as_learnt] = detector.predict([each.picture for each in taken])["data"][
                "p_val"
            ]
    assert p_values[False] < 0.001 < p_values[True]
