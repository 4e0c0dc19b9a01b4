"""What a live feed writes, and that it loses no frame and no incident by writing seldom."""

import signal
import threading
from itertools import chain, cycle

import numpy as np
import pytest
from support.commands import feeds, incidents, invoke, watching
from support.feeds import days
from support.filming import snapshot_camera, wait_for, write_video

from abn_drift import ABNDrift, Video, save_detector
from abn_drift.images.decoding import sampled
from abn_drift.images.held import DecodedFrame
from abn_drift.images.times import DAY
from abn_drift.store.history import FILE
from abn_drift.watch import frame_queue, wear
from abn_drift.watch.feed import FeedRunner
from abn_drift.watch.frame_queue import FrameQueue
from abn_drift.watch.frames import Frame, FrameReader
from abn_drift.watch.learner import Learner
from abn_drift.watch.options import Options, Span
from abn_drift.watch.sampling import Sampling
from abn_drift.watch.state_folder import note_viewed
from abn_drift.watch.worker import Worker

NOON = days(1, 0, noise=0)[6]


def noisy(seed, shift=0):
    noise = np.random.default_rng(seed).normal(0, 2, NOON.shape)
    return (np.roll(NOON, shift, 1) + noise).clip(0, 255).astype(np.uint8)


class Camera(FrameReader):
    """A live reader that gives a frame for each step, `gap` seconds apart on a clock that it moves on."""

    fps, is_live, is_drained = 1.0, True, False

    def __init__(self, gap=2.0):
        self.now, self.gap, self.shift = 0.0, gap, 0

    def monotonic(self):
        return self.now

    def take(self, count):
        self.now += self.gap
        return [Frame(DecodedFrame(noisy(int(self.now), self.shift)), 1e9 + self.now)]

    def mark_read(self, frame):
        pass

    def close(self):
        pass


@pytest.fixture
def camera_and_steps(history, gate, tmp_path, monkeypatch):
    """A function that gives a `Camera`, its runner, and a function that takes so many steps."""

    def start(gap=2.0, **options):
        camera, fitter = Camera(gap), Worker("fits")
        monkeypatch.setattr(wear, "time", camera)
        options = Options(tmp_path, keep=0, backend="pytorch", **options)
        runner = FeedRunner(gate, camera, history, Learner(history, options), options)
        return camera, runner, lambda count: [runner.step(fitter) for _ in range(count)]

    return start


def test_most_frames_write_nothing_and_an_incident_is_stored_at_once(
    camera_and_steps, history, tmp_path
):
    camera, runner, take = camera_and_steps()
    take(100)
    log = tmp_path / f"{FILE}-wal"
    history._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    take(90)
    assert log.stat().st_size * DAY / (90 * camera.gap) < 60e6
    assert 180 <= history.feeds.named("gate").images <= 190

    camera.shift = 6
    wait_for(lambda: take(1) and history.incidents.all())
    after_kill = FeedRunner(
        history.feeds.named("gate"), camera, history, runner._learner, runner._options
    )
    assert after_kill.record.images == runner.record.images
    camera.shift = 0
    for _ in range(60):
        after_kill.step(None)
    assert [each.end is not None for each in history.incidents.all()] == [True]


def test_its_picture_is_fresh_while_a_page_is_open(camera_and_steps, history, gate, tmp_path):
    camera, _, take = camera_and_steps()

    def age():
        return 1e9 + camera.now - history.thumbnails.get(gate.id, "newest", 0).time

    take(60)
    assert age() > 100
    note_viewed(tmp_path)
    take(20)
    assert age() <= 30


def test_few_frames_are_written_only_to_be_thinned(camera_and_steps, history, gate, monkeypatch):
    monkeypatch.setattr("abn_drift.watch.training_frames.MAX_FRAMES", 64)
    written = []
    monkeypatch.setattr(history.training_frames, "add", lambda frame: written.append(frame.number))
    _, _, take = camera_and_steps(learn=Span(seconds=800))
    take(399)
    assert written == list(range(0, 399, 8))


def test_its_view_is_checked_during_its_own_fit(camera_and_steps, history, monkeypatch):
    may_end, learn = threading.Event(), Learner.learn
    monkeypatch.setattr(Learner, "learn", lambda *given: may_end.wait(60) and learn(*given))
    camera, runner, take = camera_and_steps(learn=Span(seconds=200))
    take(150)
    assert runner.is_fitting and runner.record.images >= 149
    camera.shift = 6
    take(60)
    (incident,) = history.incidents.all()
    may_end.set()
    wait_for(lambda: take(1) and not runner.is_fitting)
    take(30)
    assert runner.record.learnt_until is not None
    assert history.incidents.still_open(runner.record.id) == [incident]


@pytest.mark.parametrize("is_undone", [False, True])
def test_a_move_that_is_mended_ends_and_is_no_new_fault(
    is_undone, camera_and_steps, history, tmp_path
):
    camera, runner, take = camera_and_steps(learn=Span(seconds=1200))
    wait_for(lambda: take(50) and runner.is_fitting)
    runner._training._fit.result()
    take(200)
    camera.shift = 6
    take(100)
    runner.save()
    if is_undone:
        invoke("accept", tmp_path, "gate")
        invoke("accept", tmp_path, "gate", "--undo")
    camera.shift = 0
    again = FeedRunner(
        history.feeds.named("gate"), camera, history, runner._learner, runner._options
    )
    for _ in range(100):
        again.step(None)
    assert [each.end is not None for each in history.incidents.all()] == [True]


def test_key_frames_wait_undecoded_and_come_out_the_same(tmp_path, monkeypatch):
    path = write_video(tmp_path / "a.mp4", days(20, 0), codec="libx264")
    with Video(path).opened() as container:
        frames = [Frame(each, time) for time, each in sampled(container, 1, longest_key_gap=10)]
    monkeypatch.setattr(frame_queue, "_MOST_BYTES", 12 * NOON.nbytes)
    queue = FrameQueue()
    assert len(frames) > 20 and all(queue.put(frame, 0) for frame in frames)
    taken = queue.take(99) + queue.take(99)
    assert all(np.array_equal(a.picture, b.picture) for a, b in zip(frames, taken, strict=True))


@pytest.mark.parametrize(
    "fps, seconds, is_whole_feed, expected",
    [
        (None, 180, False, (1, None)),
        (None, 181, False, (1, 10)),
        (2, 3600, False, (2, None)),
        (None, 100, True, (10, None)),
        (None, 360, True, (1, 4)),
        (None, 3600, True, (1, 10)),
    ],
)
def test_which_recordings_are_sampled_at_key_frames(fps, seconds, is_whole_feed, expected):
    assert Sampling.of_recording(fps, seconds, is_whole_feed) == expected


def test_a_long_recording_is_learnt_from_its_key_frames_as_they_came(tmp_path):
    frames = [noisy(second // 2, shift=6 * (second > 3200)) for second in range(4000)]
    options = {"x264-params": "keyint=10:scenecut=0", "crf": "12"}
    path = write_video(tmp_path / "gate.mp4", frames, rate=5, codec="libx264", options=options)
    arguments = path, "--backend", "pytorch", "--once", "--state"
    invoke("watch", *arguments, tmp_path / "learning", "--learn", "1d")
    assert {each.suffix for each in tmp_path.glob("learning/learning/1/*")} == {".key"}
    invoke("watch", *arguments, tmp_path / "state")
    assert feeds(tmp_path / "state")["gate"]["images"] == 400
    assert [each["cause_kind"] for each in incidents(tmp_path / "state")] == ["geometry"]


@pytest.mark.slow
def test_a_signal_stores_all_that_a_stream_has_put_off(tmp_path):
    asked = []
    frames = (asked.append(seed) or noisy(seed) for seed in chain(range(200), cycle([0])))
    with snapshot_camera(frames) as address:
        state = tmp_path / "state"
        with watching(
            f"gate=http://{address}", "--state", state, "--fps", 5, "--metrics", "off"
        ) as watch:
            wait_for(lambda: len(asked) > 100)
            watch.send_signal(signal.SIGTERM)
            watch.communicate(timeout=60)
    assert feeds(state)["gate"]["images"] >= len(asked) - 3


def film(path, frames, quality):
    """Write H.264 at five frames a second, with a key frame every 2 s."""
    options = {"x264-params": f"keyint=10:scenecut=0:bframes=0:{quality}"}
    return write_video(path, frames, rate=5, codec="libx264", options=options)


def watch_with_detector(reference, video, state):
    """Fit a detector to the reference, and watch the video once with it."""
    saved = state.with_name("detector")
    save_detector(ABNDrift(reference, "pytorch", epochs=1, verbose=0), saved)
    return invoke("watch", f"gate={video}", "--state", state, "--once", "--detector", saved)


@pytest.mark.parametrize(
    "fps, n_images", [(0.5, 300), (1, 500)], ids=["of key frames", "of others too"]
)
def test_key_frames_that_are_unlike_a_detectors_reference_raise_no_alarm(fps, n_images, tmp_path):
    quality = "qp=10:ipratio=0.2"
    old = film(tmp_path / "old.mp4", [noisy(number) for number in range(3000)], quality)
    new = film(tmp_path / "new.mp4", [noisy(5000 + number) for number in range(3000)], quality)
    state = tmp_path / "state"
    done = watch_with_detector(Video(old, fps), new, state)
    assert incidents(state) == []
    assert ("all frames are decoded" in done.stderr) == (n_images > 300)
    assert feeds(state)["gate"]["images"] >= n_images


@pytest.mark.parametrize("fault", [np.zeros_like, lambda frame: np.roll(frame, 6, 1)])
def test_a_gross_fault_during_their_trial_is_not_blamed_on_key_frames(fault, tmp_path):
    old = film(tmp_path / "old.mp4", [noisy(number) for number in range(3000)], "qp=10")
    later = [noisy(5000 + number) for number in range(1800)]
    new = film(tmp_path / "new.mp4", later[:900] + [fault(frame) for frame in later[900:]], "qp=10")
    state = tmp_path / "state"
    done = watch_with_detector(Video(old, 0.5), new, state)
    assert [each["status"] for each in incidents(state)] == ["fault"]
    assert "all frames are decoded" not in done.stderr
