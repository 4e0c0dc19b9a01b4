"""How feeds get their references: by learning on one network, or from a detector."""

import copy
import json
import shutil
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from support import FIXTURES
from support.commands import STORY, aged, feeds, incidents, invoke
from support.feeds import blurred, days, to_bytes
from support.filming import time_of, write_days, write_deep_video, write_video
from support.mishaps import elsewhere

from abn_drift import load_detector
from abn_drift.store.history import History
from abn_drift.watch.learner import Learner, is_same_detector
from abn_drift.watch.pages.incident import incident_page
from abn_drift.watch.pages.wall import tile


def watch(state, *arguments, status=0):
    options = "--state", state, "--once", "--backend", "pytorch"
    return invoke("watch", *arguments, *options, status=status)


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    """A small camera that learns four days over two runs."""
    root = tmp_path_factory.mktemp("short")
    state = root / "state"
    frames = days(6, 0, 16)
    folder = aged(write_days(root / "gate", frames[:20]))
    first_run = watch(state, folder, "--learn", "4d")
    early_accept = invoke("accept", state, "gate", status=2)
    second_run = watch(state, aged(write_days(folder, frames[20:], 20)), "--learn", "4d")
    return SimpleNamespace(
        state=state,
        folder=folder,
        first_run=first_run,
        early_accept=early_accept,
        second_run=second_run,
    )


def test_a_feed_learns_until_its_span_is_full(short):
    assert "gate: learning; 20 images" in short.first_run.stdout
    assert "INFO gate: Fitting a detector to 48 frames" in short.second_run.stderr


def test_a_feed_says_what_has_come_and_until_when_it_learns(short):
    for run in short.first_run, short.second_run:
        assert (
            "gate: Pictures of 16x16 are coming. It learns until 2024-03-05 06:00:00." in run.stderr
        )


def test_a_feed_that_is_learning_cannot_be_accepted(short):
    assert "still learning" in short.early_accept.stderr


def test_a_feed_that_was_learnt_from_too_little_is_never_normal(short):
    assert "gate: unknown; 72 images" in short.second_run.stdout
    assert "longer --learn" in short.second_run.stdout


def test_training_frames_are_removed_after_the_fit(short):
    assert list(short.state.glob("learning/*/*")) == []


def test_a_state_folder_that_has_learnt_refuses_a_detector(short, watch_once):
    assert "Leave --model" in watch_once(short.state, short.folder, status=2).stderr


def test_a_feed_carries_on_after_a_restart_that_follows_its_fit(short, tmp_path):
    state = shutil.copytree(short.state, tmp_path / "state")
    folder = aged(write_days(tmp_path / "gate", days(1, 1, 16), 72))
    assert "gate: unknown; 84 images" in watch(state, folder).stdout


def test_a_feed_that_cannot_be_learnt_collects_as_many_frames_again(tmp_path, monkeypatch):
    sizes = []

    def fail(learner, paths, times, density):
        sizes.append(len(paths))
        raise ValueError("The lens is covered.")

    monkeypatch.setattr(Learner, "learn", fail)
    folder = aged(write_days(tmp_path / "gate", days(7, 0, 16)))
    done = watch(tmp_path / "state", folder, "--learn", 40)
    assert [each["cause_kind"] for each in incidents(tmp_path / "state")] == ["error"]
    assert sizes == [40, 80]
    assert "learns on: The lens is covered." in done.stdout


def test_a_later_run_needs_no_detector(story, story_state):
    done = invoke("watch", story.folder, "--state", story_state, "--once")
    assert f"gate: fault; {len(STORY)} images" in done.stdout


def test_another_detector_is_refused(story, story_state):
    options = "--state", story_state, "--once", "--detector", FIXTURES / "format-2" / "periods"
    assert "got another" in invoke("watch", story.folder, *options, status=2).stderr


def test_a_detector_is_the_same_after_a_save(camera, saved_camera):
    assert is_same_detector(camera._core, load_detector(saved_camera)._core)


@pytest.mark.parametrize("change", ["accept", "set_reference"])
def test_a_detector_with_other_references_is_another(change, camera):
    changed = copy.copy(camera._core)
    signals = changed.observe(to_bytes(0.5 * days(10, 9)))
    if change == "accept":
        changed.accept(signals)
    else:
        changed.set_reference([signals])
    assert not is_same_detector(camera._core, changed)


@pytest.fixture(scope="module")
def two_feeds(tmp_path_factory):
    """`gate` learns more days than its sample holds. Then `dock`, a video of another size, joins it."""
    root = tmp_path_factory.mktemp("two_feeds")
    state = root / "state"
    frames = np.concatenate([days(48, 0), STORY])
    folder = root / "gate"
    watch(state, aged(write_days(folder, frames[:100])), "--learn", "48d")
    watch(state, aged(write_days(folder, frames[100:], 100)), "--learn", "48d")
    first_incidents = json.loads(invoke("history", state, "--json").stdout)
    first_network = (state / "network" / "c_ref.npy").read_bytes()

    (root / "videos").mkdir()
    larger = np.concatenate([days(20, 5, 48), blurred(days(4, 6, 48), 1)])
    video = write_video(root / "videos" / "dock.mkv", larger, rate=Fraction(1, 10))
    aged(video.parent)
    both = watch(state, folder, video, "--learn", 240, "--html", root / "page.html")
    return SimpleNamespace(
        state=state,
        folder=folder,
        frames=len(frames),
        first_incidents=first_incidents,
        first_network=first_network,
        stdout=both.stdout,
        page=(root / "page.html").read_text(),
    )


@pytest.mark.slow
class TestTwoFeedsOnOneNetwork:
    def test_a_long_span_is_thinned(self, two_feeds):
        assert feeds(two_feeds.state)["gate"]["stride"] == 2
        assert list(two_feeds.state.glob("learning/*/*")) == []

    def test_the_first_feed_finds_its_faults(self, two_feeds):
        blur, move = two_feeds.first_incidents
        assert (blur["feed"], blur["status"], blur["cause_kind"]) == ("gate", "fault", "blur")
        assert blur["start"] == time_of(52 * 12).isoformat()
        assert blur["end"] > blur["start"]
        assert (move["cause_kind"], move["end"]) == ("geometry", None)

    def test_the_second_feed_finds_its_fault_and_leaves_the_first_alone(self, two_feeds):
        assert "dock: Check the camera's focus" in two_feeds.stdout
        assert f"gate: fault; {two_feeds.frames} images" in two_feeds.stdout

    def test_the_second_feed_leaves_the_network_as_it_is(self, two_feeds):
        assert (two_feeds.state / "network" / "c_ref.npy").read_bytes() == two_feeds.first_network

    def test_each_incident_shows_the_view_as_it_was_learnt(self, two_feeds):
        with History(two_feeds.state) as history:
            tiles = {each.id: tile(history, each, True) for each in history.feeds.all()}
            pages = [
                incident_page(history, each, tiles[each.feed]) for each in history.incidents.all()
            ]
        assert ["As learnt" in page.pictures for page in pages] == [True] * 3

    def test_the_file_shows_each_incident_before_it_began(self, two_feeds):
        assert two_feeds.page.count('alt="Before"') == len(incidents(two_feeds.state))

    def test_a_learnt_feed_accepts_a_new_view(self, two_feeds, tmp_path):
        state = shutil.copytree(two_feeds.state, tmp_path / "state")
        assert "ended 1 incident" in invoke("accept", state, "gate").stdout
        moved = np.roll(days(5, 7), 2, 2)
        watch(state, aged(write_days(tmp_path / "gate", moved, two_feeds.frames)))
        accepted = [each["accepted"] for each in incidents(state) if each["feed"] == "gate"]
        assert accepted == [False, True]
        assert feeds(state)["gate"]["state"] == "normal"


def test_a_view_that_is_lost_while_it_is_learnt_is_an_incident_and_can_be_accepted(tmp_path):
    state = tmp_path / "state"
    x = np.concatenate([days(1, 0), elsewhere(days(2, 1))])
    done = watch(state, aged(write_days(tmp_path / "gate", x)))
    assert "gate: Check what the camera is looking at" in done.stdout
    assert "gate: fault; 36 images" in done.stdout
    assert "ended 1 incident" in invoke("accept", state, "gate").stdout
    done = watch(state, aged(write_days(tmp_path / "gate", elsewhere(days(2, 2)), len(x))))
    assert "gate: learning; 60 images" in done.stdout


def test_a_view_that_is_lost_just_before_learning_ends_is_not_learnt(tmp_path):
    x = days(6, 0)
    x[42:] = elsewhere(x[42:])
    watch(tmp_path / "state", aged(write_days(tmp_path / "gate", x)), "--learn", "4d")
    (found,) = incidents(tmp_path / "state")
    assert (found["cause_kind"], found["start"]) == ("wrong view", time_of(42).isoformat())
    assert found["end"] is None


def test_odd_days_are_left_out_and_named_and_their_fault_is_found_later(tmp_path):
    x = days(19, 0)
    for first, last in (4, 7), (16, 19):
        x[first * 12 : last * 12] = blurred(x[first * 12 : last * 12], 3)
    done = watch(tmp_path / "state", aged(write_days(tmp_path / "gate", x)))
    assert "Learning left out" in done.stdout
    assert feeds(tmp_path / "state")["gate"]["left_out"] in done.stderr
    latest = incidents(tmp_path / "state")[-1]
    assert (latest["start"], latest["status"]) == (time_of(16 * 12).isoformat(), "fault")


def test_a_new_span_for_a_feed_that_has_been_learnt_is_not_passed_over(short, tmp_path):
    state = shutil.copytree(short.state, tmp_path / "state")
    assert "--learn does not apply" not in watch(state, short.folder, "--learn", "4d").stderr
    assert "To learn it again" in watch(state, short.folder, "--learn", "30d").stderr


@pytest.mark.parametrize("place", [0, 20])
def test_a_deep_frame_and_an_emptied_one_are_left_out_and_named(tmp_path, place):
    x = days(5, 0, 16)
    folder = write_days(tmp_path / "gate", x[:30])
    Image.fromarray(257 * x[place, ..., 0].astype(np.uint16)).save(sorted(folder.iterdir())[place])
    watch(tmp_path / "state", aged(folder), "--learn", "4d")
    (tmp_path / "state/learning/1/7.png").write_bytes(b"")
    done = watch(tmp_path / "state", aged(write_days(folder, x[30:], 30)), "--learn", "4d")
    assert "2 frame(s) that are damaged or have another depth" in done.stdout
    assert feeds(tmp_path / "state")["gate"]["learnt_until"] is not None
    assert incidents(tmp_path / "state") == []


@pytest.mark.slow
def test_a_tiny_grey_first_feed_does_not_blind_the_next(tmp_path):
    grey = aged(write_days(tmp_path / "dock", days(15, 0, 8)[..., 0]))
    watch(tmp_path / "state", grey)
    x = days(19, 1)
    x[16 * 12 :] = to_bytes(
        x[16 * 12 :] * [1.3, 1 - 0.3 * 0.299 / 0.587, 1]
    )  # Its grey is the same.
    watch(tmp_path / "state", grey, aged(write_days(tmp_path / "gate", x[: 15 * 12])))
    watch(tmp_path / "state", grey, aged(write_days(tmp_path / "gate", x[15 * 12 :], 15 * 12)))
    (found,) = incidents(tmp_path / "state")
    assert (found["feed"], found["status"]) == ("gate", "fault")
    assert "colour" in found["cause_kind"]


def test_half_of_a_raw_video_is_learnt(tmp_path):
    write_video(tmp_path / "gate.h264", days(8, 0), rate=2, codec="libx264")
    done = watch(tmp_path / "state", aged(tmp_path) / "gate.h264")
    assert "Fitting a detector to 48 frames" in done.stderr
    assert "; 96 images" in done.stdout


def test_a_thermal_video_is_learnt_at_its_depth(tmp_path):
    x = days(8, 0)[..., 0].astype(np.uint16) + 7000
    write_deep_video(tmp_path / "gate.mkv", x, "gray16le")
    done = watch(tmp_path / "state", aged(tmp_path) / "gate.mkv")
    assert "; 96 images" in done.stdout
    form = load_detector(tmp_path / "state" / "network")._core.encoder.spec.form
    assert form.white >= x[:48].max() and form.channels == 1
