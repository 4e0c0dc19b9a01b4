"""`abn-drift watch`, `history` and `accept`, against real files, streams and listeners."""

import io
import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import numpy as np
import pytest
import requests
from PIL import Image
from support.commands import STORY, aged, feeds, incidents
from support.feeds import blurred, days
from support.filming import (
    free_port,
    listening,
    time_of,
    wait_for,
    webhook,
    write_days,
    write_video,
)

from abn_drift import save_detector
from abn_drift.cli import main
from abn_drift.images.times import from_path, iso
from abn_drift.store.history import SILENT, History
from abn_drift.watch import addresses, page
from abn_drift.watch.folders import Folder
from abn_drift.watch.silence import Silence


@pytest.fixture(scope="module")
def saved(camera, tmp_path_factory):
    folder = tmp_path_factory.mktemp("detector")
    save_detector(camera, folder)
    return folder


@pytest.fixture
def run(capfd):
    def run(*arguments, status=0):
        assert main(list(map(str, arguments))) == status, capfd.readouterr()
        printed = capfd.readouterr()
        return printed.out + printed.err

    return run


@contextmanager
def watching(*arguments):
    code = "import sys; sys.modules['tensorflow'] = None; from abn_drift.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", code, "watch", *map(str, arguments)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def test_feeds_learn_by_themselves_on_one_network(run, tmp_path):
    """One is thinned and learnt over two runs, and the other is a video of another size."""
    state, x = tmp_path / "state", np.concatenate([days(48, 0), STORY])
    folder = write_days(tmp_path / "gate", x[:100])
    options = "--state", state, "--once", "--backend", "pytorch", "--learn"
    assert "gate: learning; 100 images" in run("watch", aged(folder), *options, "48d")
    assert "still learning" in run("accept", state, "gate", status=2)
    run("watch", aged(write_days(folder, x[100:], 100)), *options, "48d")
    blur, move = json.loads(run("history", state, "--json"))
    assert (blur["feed"], blur["status"], blur["cause_kind"], move["cause_kind"]) == (
        "gate",
        "fault",
        "blur",
        "geometry",
    )
    assert blur["start"] == time_of(52 * 12).isoformat() < blur["end"] and move["end"] is None
    assert feeds(state)["gate"]["stride"] == 2 and not list(state.glob("learning/*/*"))

    network = (state / "network" / "c_ref.npy").read_bytes()
    large = np.concatenate([days(20, 5, 48), blurred(days(4, 6, 48), 2)])
    video = aged(write_video(tmp_path / "dock.mkv", large).parent) / "dock.mkv"
    printed = run("watch", folder, video, *options, 240, "--html", tmp_path / "page.html")
    assert "dock: Check the camera's focus" in printed and "gate: fault; 768 images" in printed
    assert (state / "network" / "c_ref.npy").read_bytes() == network
    assert (tmp_path / "page.html").read_text().count("<img") == 12
    assert "Leave --model" in run(
        "watch", folder, *options[:3], "--detector", state / "network", status=2
    )

    assert "ended 1 incident" in run("accept", state, "gate")
    run("watch", aged(write_days(folder, np.roll(days(5, 7), 2, 2), len(x))), *options, "48d")
    assert [each["accepted"] for each in incidents(state) if each["feed"] == "gate"] == [
        False,
        True,
    ]
    assert feeds(state)["gate"]["state"] == "normal"


def test_files_wait_are_skipped_or_count_once(run, saved, tmp_path):
    folder, state = aged(write_days(tmp_path / "<gate>", STORY[:24])), tmp_path / "state"
    broken, writing = sorted(folder.iterdir())[3:5]
    whole = writing.read_bytes()
    broken.write_bytes(b"no picture")
    os.utime(broken, (0, 1e9))
    writing.write_bytes(whole[:200])
    Image.fromarray(STORY[24]).save(folder / "latest.png")
    command = "watch", folder, "--state", state, "--detector", saved, "--once"
    printed = run(*command)
    assert "23 images" in printed and "1 unreadable" in printed
    assert broken.name in printed and writing.name not in printed
    writing.write_bytes(whole)
    Image.fromarray(STORY[25]).save(folder / "latest.png")
    sorted(folder.iterdir())[0].touch()
    assert "25 images" in run(*command) and "25 images" in run(*command)
    broken.unlink()
    assert "unreadable" not in run(*command, "--html", tmp_path / "page.html")
    assert "&lt;gate&gt;" in (tmp_path / "page.html").read_text()


def test_a_gap_is_an_incident_and_old_incidents_are_forgotten(run, saved, tmp_path):
    folder, state = write_days(tmp_path / "gate", STORY[:144]), tmp_path / "state"
    command = "watch", folder, "--state", state, "--detector", saved, "--once"
    aged(write_days(folder, days(1, 8), 20 * 12))
    run(*command)
    blur, silent = incidents(state)
    assert (silent["cause_kind"], silent["status"]) == ("silent", "unknown")
    assert (silent["start"], silent["end"]) == (time_of(143).isoformat(), time_of(240).isoformat())
    with closing(sqlite3.connect(state / "history.sqlite")) as db, db:
        db.execute("UPDATE feeds SET arrived = arrived - 5 * 86400")
    assert "gate: silent" in run(*command, "--keep", "5d")
    assert [each["end"] for each in incidents(state)] == [silent["end"], None]
    with History(state) as history:
        assert not history.value("SELECT count(*) FROM pictures WHERE owner = ?", blur["id"])


def test_wrong_dates_and_moves_change_nothing(run, saved, tmp_path):
    folder, state = write_days(tmp_path / "gate", STORY[:144]), tmp_path / "state"
    command = "watch", folder, "--state", state, "--detector", saved, "--once"
    for frame, year in zip(days(1, 8), (1999, 2099)):
        Image.fromarray(frame).save(folder / f"{year}-01-01T12-00-00.png")
    aged(folder)
    run(*command)
    (folder / "done").mkdir()
    for path in folder.glob("2024*.png"):
        path.rename(folder / "done" / path.name)
    assert "146 images" in run(*command)
    assert [each["cause_kind"] for each in incidents(state)] == ["blur"]
    feed = feeds(state)["gate"]
    assert [iso(feed[key]) for key in ("first", "last")] == [
        time_of(i).isoformat() for i in (0, 143)
    ]


def test_gaps_that_recur_become_usual_and_summer_time_is_none(tmp_path, monkeypatch):
    with History(tmp_path, create=True) as history, monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        feed, change = history.feed("gate"), from_path("2024-03-31T02-00-00")
        feed.update(learnt=0, first=0, last=change - 60, next_gap=60, longest_gap=60, images=99)
        silence = Silence(history, feed, 1)
        silence.hear(change + 3600, False, False)
        assert not history.incidents()
        for hour in range(2, 12):
            silence.hear(change + 3600 * hour, False, False)
        assert len(history.incidents()) == 3
    time.tzset()


def test_videos_that_are_replaced_or_broken_and_feeds_that_are_left_out(run, saved, tmp_path):
    folder, state = tmp_path / "dock", tmp_path / "state"
    options = "--state", state, "--detector", saved, "--once", "--fps", 10
    folder.mkdir()
    (folder / os.fsdecode(b"caf\xe9.mp4")).write_bytes(b"no video")
    for frames, total in ((days(2, 1), 24), (days(3, 2), 60)):
        aged(write_video(folder / "latest.mkv", frames).parent)
        assert f"dock: normal; {total} images" in run("watch", folder, *options)
    assert "dock: unknown" in run("watch", aged(write_days(tmp_path / "gate", STORY[:2])), *options)


def test_a_snapshot_is_asked_for_again_and_a_broken_feed_stops_no_other(
    run, saved, tmp_path, monkeypatch
):
    frames = iter(days(3, 1))

    def snapshot(self):
        file = io.BytesIO()
        Image.fromarray(next(frames)).save(file, "JPEG", quality=100, subsampling=0)
        self.send_response(200)
        self.send_header("Content-Length", file.tell())
        self.end_headers()
        self.wfile.write(file.getvalue())

    monkeypatch.setattr(Folder, "take", lambda *_: 1 / 0)
    options = "--state", tmp_path / "state", "--detector", saved, "--once", "--fps", 50
    with listening(do_GET=snapshot) as address:
        folder = write_days(tmp_path / "gate", STORY[:2])
        printed = run("watch", folder, f"door=http://{address}/now.jpg", *options, status=2)
    assert "; 12 images" in printed and "gate: It is not being tested" in printed


def test_alerts_are_retried_and_carry_pictures_only_if_asked(run, saved, tmp_path):
    folder = aged(write_days(tmp_path / "gate", STORY))
    command = "watch", folder, "--detector", saved, "--once", "--state"
    with webhook(refusals=5) as (address, taken):
        url = f"json://user:hunter2@{address}/hook"
        printed = run(*command, tmp_path / "a", "--notify", url)
        printed += run(*command, tmp_path / "a", "--notify", url)
        ids = [each["id"] for each in incidents(tmp_path / "a")]
        assert [(m["type"], re.search(r"Incident (\w+)", m["message"])[1]) for m in taken] == [
            ("failure", ids[0]),
            ("success", ids[0]),
            ("failure", ids[1]),
        ]
        assert "tried again" in printed and "hunter2" not in printed
        assert not any(m["attachments"] for m in taken)
        run(*command, tmp_path / "b", "--notify", url, "--notify-pictures")
        assert len(taken[3]["attachments"]) == 3 and not taken[4]["attachments"]
    assert not any(b"hunter2" in p.read_bytes() for p in (tmp_path / "a").rglob("*") if p.is_file())


def test_kills_lose_nothing_and_count_nothing_twice(run, saved, tmp_path):
    x = np.concatenate([STORY[:144], days(40, 5), blurred(days(20, 6)), days(30, 7), STORY[144:]])
    folder = aged(write_days(tmp_path / "gate", x))
    video = (
        aged(write_video(tmp_path / "2024-01-01T10-00-00.mkv", x).parent)
        / "2024-01-01T10-00-00.mkv"
    )
    command = folder, f"dock={video}", "--detector", saved, "--fps", 10, "--state"
    run("watch", *command, tmp_path / "whole", "--once")
    with webhook() as (address, taken):
        state, notify = tmp_path / "killed", ("--notify", f"json://{address}")
        for count in (60, 640):
            with watching(*command, state, *notify, "--metrics", "off"):
                wait_for(
                    lambda count=count: (
                        (feeds(state).get("dock") or {"images": 0})["images"] > count
                    )
                )
        assert feeds(state)["dock"]["images"] < len(x)
        run("watch", *command, state, "--once", *notify)
    assert incidents(state) == incidents(tmp_path / "whole") and len(incidents(state)) == 6
    assert [feed["images"] for feed in feeds(state).values()] == [len(x)] * 2
    heard = {(re.search(r"Incident (\w+)", m["message"])[1], m["type"]) for m in taken}
    assert heard == {
        (i["id"], kind)
        for i in incidents(state)
        for kind in ["failure", "success"][: 1 + bool(i["end"])]
    }


def test_a_running_watch_reconnects_serves_metrics_accepts_and_keeps_its_password(
    run, saved, tmp_path
):
    frames, visits = iter(np.roll(days(30, 1), 2, 2)), []

    def stream(self):
        """Motion JPEG that drops after a while, as a camera's does."""
        visits.append(self.headers["Authorization"])
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        for _, frame in zip(range(60), frames):
            file = io.BytesIO()
            Image.fromarray(frame).save(file, "JPEG", quality=100, subsampling=0)
            head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {file.tell()}\r\n\r\n"
            self.wfile.write(head.encode() + file.getvalue() + b"\r\n")
            time.sleep(0.01)

    state, port, folder = tmp_path / "state", free_port(), write_days(tmp_path / "gate", STORY[:24])
    with listening(do_GET=stream) as address:
        urls = (
            f"http://admin:hunter2@{address}/video?pwd=hunter2",
            f"rtsp://admin:hunter2@127.0.0.1:{free_port()}/hunter2",
        )
        name = f"{address}/video"
        options = "--state", state, "--detector", saved
        (tmp_path / "cameras").write_text("\n".join(urls))
        sources = folder, f"@{tmp_path / 'cameras'}"
        with watching(*sources, *options, "--fps", 25, "--metrics", port) as process:
            wait_for(lambda: len(visits) > 1 and feeds(state)[name]["state"] == "fault")
            assert "Another watch" in run("watch", folder, *options, "--once", status=2)
            write_days(folder, STORY[24:96], 24)
            wait_for(lambda: feeds(state)["gate"]["images"] == 96)
            text = requests.get(f"http://127.0.0.1:{port}/metrics").text
            assert 'abn_drift_images_total{feed="gate"} 96.0' in text
            assert 'abn_drift_state{feed="gate",state="fault"} 1.0' in text
            assert "ended 1 incident" in run("accept", state, "gate")
            assert feeds(state)["gate"]["state"] == "normal"
            process.terminate()
            printed = process.communicate(timeout=60)[0]
    assert (
        process.returncode == 0
        and "accepted as normal" in printed
        and "Connection refused" in printed
    )
    text += (
        printed
        + run("history", state, "--html", tmp_path / "page.html")
        + (tmp_path / "page.html").read_text()
    )
    assert "hunter2" not in text and not any(
        b"hunter2" in p.read_bytes() for p in state.rglob("*") if p.is_file()
    )


@pytest.mark.parametrize(
    "url, name",
    [
        ("rtsp://admin:p@ss/w#rd@cam:554/live", "cam:554/live"),
        (
            "http://cam/video.cgi?user=a&password=x&y&channel=2",
            "cam/video.cgi?channel=2",
        ),
        (
            "rtsp://cam/user=admin_password=x_1_channel=1_stream=0.sdp",
            "cam?channel=1&stream=0",
        ),
        ("srt://cam:9000?passphrase=x", "cam:9000"),
        ("http://cam/video?loginpas=hun@ter2&p=12", "cam/video"),
        ("rtsp://admin:abc=@[::1]:554/Streaming/Channels/101", "[::1]:554/Streaming/Channels/101"),
        ("rtsps://cam:7441/5nPr7RCmueGTKMP7?enableSrtp", "cam:7441/***"),
        ("rtmp://host/live/hunter2", "host/live/***"),
        ("http://cam/axis-cgi/mjpg/video.cgi", "cam/axis-cgi/mjpg/video.cgi"),
        ("gate=rtsp://a:b@cam/?x=1", "gate"),
    ],
)
def test_a_feeds_name_holds_no_password(url, name, tmp_path):
    assert addresses.parse([url], tmp_path)[0].name == name


def test_mistakes_are_named_before_anything_is_written(run, saved, tmp_path):
    folder, state = write_days(tmp_path / "gate", STORY[:2]), tmp_path / "state"
    for arguments, message in (
        ((folder, folder, "--state", state), "NAME=SOURCE"),
        ((tmp_path / "absent", "--state", state), "a folder, a video file or a URL"),
        ((folder, "--state", folder / "state"), "outside"),
        ((folder, "--state", saved), "holds something else"),
        ((folder, "--state", state, "--detector", saved, "--learn", "1d"), "Leave out --learn"),
        ((folder, "--state", state, "--notify", "nowhere://hunter2"), "--notify number 1"),
    ):
        assert message in run("watch", *arguments, "--once", status=2) and not state.exists()
    with pytest.raises(SystemExit):
        main(["watch", "a", "--state", "b", "rtsp://admin:hunter2@cam"])
    assert "hunter2" not in run("watch", "cam.local/v?p=hunter2", "--state", state, status=2)
    assert "used as --state" in run("history", tmp_path, status=2)
    state.mkdir()
    with History(state, create=True) as history:
        assert "name of a feed" in run("accept", state, "gate", status=2)
        history.run("PRAGMA user_version = 2")
    assert "Upgrade" in run("history", state, status=2)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize("count", [1, 100])
def test_the_page_in_a_browser(count, run, saved, tmp_path):
    state = tmp_path / "state"
    run(
        "watch",
        aged(write_days(tmp_path / "gate", STORY)),
        "--state",
        state,
        "--detector",
        saved,
        "--once",
    )
    with History(state) as history:
        first = history.feed("gate")
        for i in range(1, count):
            feed = history.feed(f"<script>{'x' * 80}{i}")
            history.update({**first, "id": feed["id"], "name": feed["name"], "status": "normal"})
            if i % 10 == 0:
                history.open_incident(
                    feed, SILENT, first["last"], noticed=0, cause="silent", action="Look"
                )
        page.write(history, tmp_path / "page.html")
    (tmp_path / "outer.html").write_text(
        """<iframe src="page.html" width="360"></iframe><iframe src="page.html" width="1200"></iframe>
<script>
const measure = ({contentDocument: page}) => {
  const all = query => [...page.querySelectorAll(query)];
  return {
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    scripts: page.scripts.length,
    states: all(".feed .state").map(e => e.textContent),
    pictures: all("img").filter(e => e.naturalWidth).length,
    bars: all(".timeline a").filter(e => e.offsetWidth && page.querySelector(e.hash)).length,
  };
};
const pages = [...document.querySelectorAll("iframe")];
onload = () => document.body.textContent = JSON.stringify(pages.map(measure));
</script>"""
    )
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        "chromium",
        *flags.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        (tmp_path / "outer.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    silent = (count - 1) // 10
    states = ["fault", *["silent"] * silent, *["normal"] * (count - 1 - silent)]
    expected = {"overflow": 0, "scripts": 0, "states": states, "pictures": 6, "bars": 2 + silent}
    assert json.loads(re.search(r"\[\{.*\}\]", dom)[0]) == [expected] * 2
