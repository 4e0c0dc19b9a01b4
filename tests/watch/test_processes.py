"""`watch` as a process of its own, which is killed, or runs on until it is told to stop."""

import re
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
import requests
from support.commands import STORY, aged, feeds, incidents, invoke, is_stored, watching
from support.feeds import blurred, days
from support.filming import free_port, streaming_camera, wait_for, webhook, write_days, write_video

pytestmark = pytest.mark.slow


def wait_for_images(state, name, count):
    wait_for(lambda: feeds(state).get(name, {"images": 0})["images"] >= count)


@pytest.fixture(scope="module")
def killed(saved_camera, tmp_path_factory):
    """A folder and a video of the same frames, watched in one go, and again with two kills on the way."""
    root = tmp_path_factory.mktemp("killed")
    frames = np.concatenate(
        [STORY[:144], days(40, 5), blurred(days(20, 6)), days(30, 7), STORY[144:]]
    )
    folder = write_days(root / "gate", frames)
    video = write_video(root / "2024-01-01T10-00-00.mkv", frames, rate=Fraction(1, 10))
    aged(root)
    arguments = folder, f"dock={video}", "--detector", saved_camera, "--fps", 10
    invoke("watch", *arguments, "--state", root / "whole", "--once")
    state = root / "killed"
    with webhook() as (address, messages):
        arguments += "--state", state, "--notify", f"json://{address}"
        for count in (60, 640):
            with watching(*arguments, "--metrics", "off"):
                wait_for_images(state, "dock", count)
        assert feeds(state)["dock"]["images"] < len(frames), "The last kill came too late."
        invoke("watch", *arguments, "--once")
    return SimpleNamespace(state=state, whole=root / "whole", frames=len(frames), messages=messages)


def test_kills_change_no_incident(killed):
    assert incidents(killed.state) == incidents(killed.whole)
    for feed in "gate", "dock":
        causes = [each["cause_kind"] for each in incidents(killed.state) if each["feed"] == feed]
        assert causes == ["blur", "blur", "geometry"]


def test_kills_count_each_image_once(killed):
    assert [feed["images"] for feed in feeds(killed.state).values()] == [killed.frames] * 2


def test_kills_lose_no_announcement(killed):
    heard = {
        (re.search(r"Incident (\w+)", message["message"])[1], message["type"])
        for message in killed.messages
    }
    opened = {(each["id"], "failure") for each in incidents(killed.state)}
    ended = {(each["id"], "success") for each in incidents(killed.state) if each["end"]}
    assert heard == opened | ended


@pytest.fixture(scope="module")
def service(saved_camera, watch_once, tmp_path_factory):
    """What is seen of a `watch` that runs on a folder, a stream that has moved, and a camera that is off."""
    root = tmp_path_factory.mktemp("service")
    state = root / "state"
    port = free_port()
    folder = write_days(root / "gate", STORY[:24])
    seen = SimpleNamespace(state=state)
    moved = np.roll(days(250, 1), 2, 2)  # They last two minutes, and an incident takes about one.
    with streaming_camera(moved, per_connection=300) as (address, connections):
        (root / "cameras").write_text(
            f"http://admin:hunter2@{address}/video?pwd=hunter2\n"
            f"rtsp://admin:hunter2@127.0.0.1:{free_port()}/hunter2"
        )
        options = "--state", state, "--detector", saved_camera, "--fps", 25, "--metrics", port
        with watching(folder, f"@{root / 'cameras'}", *options) as process:
            wait_for(lambda: len(connections) > 1)
            wait_for(lambda: feeds(state)[f"{address}/video"]["state"] == "fault")
            seen.second_watch = watch_once(state, folder, status=2).stderr
            write_days(folder, STORY[24:96], 24)
            wait_for_images(state, "gate", 96)
            seen.metrics = requests.get(f"http://127.0.0.1:{port}/metrics").text
            seen.answer = invoke("accept", state, "gate").stdout
            seen.state_after_accept = feeds(state)["gate"]["state"]
            process.terminate()
            seen.stdout, seen.stderr = process.communicate(timeout=60)
    seen.returncode = process.returncode
    seen.history = invoke("history", state, "--html", root / "page.html").stdout
    seen.page = (root / "page.html").read_text()
    return seen


def test_a_running_watch_refuses_a_second(service):
    assert "Another watch" in service.second_watch


def test_a_running_watch_serves_the_metrics_of_new_files(service):
    assert 'abn_drift_images_total{feed="gate"} 96.0' in service.metrics
    assert 'abn_drift_state{feed="gate",state="fault"} 1.0' in service.metrics


def test_a_running_watch_accepts_a_view_and_announces_that(service):
    assert "ended 1 incident" in service.answer
    assert service.state_after_accept == "normal"
    assert "accepted as normal" in service.stdout


def test_a_running_watch_logs_a_camera_that_is_off(service):
    assert re.search("WARNING .*Connection refused", service.stderr)


def test_sigterm_ends_a_watch_without_an_error(service):
    assert service.returncode == 0


@pytest.mark.parametrize("place", ["stdout", "stderr", "metrics", "history", "page"])
def test_a_streams_password_is_not_shown(place, service):
    assert "hunter2" not in getattr(service, place)


def test_a_streams_password_is_not_stored(service):
    assert not is_stored("hunter2", service.state)


def test_sigterm_does_not_wait_for_a_fit(tmp_path):
    folder = aged(write_days(tmp_path / "gate", days(41, 0, 128)))
    options = "--state", tmp_path / "state", "--learn", "40d", "--metrics", "off"
    with watching(folder, *options) as process:
        assert any("Fitting a detector" in line for line in process.stderr)
        process.terminate()
        stdout, stderr = process.communicate(timeout=120)
    assert process.returncode == 0, stderr
    assert "gate: learning; 480 images" in stdout
    assert not (tmp_path / "state" / "network").exists()
