"""The sample of frames that a feed is learnt from."""

import pytest
from PIL import Image

from abn_drift.images.times import DAY
from abn_drift.watch import training_frames
from abn_drift.watch.frames import Frame
from abn_drift.watch.options import Span
from abn_drift.watch.training_frames import TrainingFrames


@pytest.fixture
def sample(history, gate, tmp_path):
    return TrainingFrames(tmp_path, history, gate)


def test_a_full_sample_is_thinned_evenly_and_its_other_files_go(
    sample, gate, tmp_path, monkeypatch
):
    monkeypatch.setattr(training_frames, "MAX_FRAMES", 4)
    for number in range(10):
        sample.offer(Frame(Image.new("RGB", (2, 2)), time=number))
        gate.images += 1
    sample.remove_unlisted_files()
    paths, times = sample.pictures_and_times()
    assert times == [0, 4, 8]
    assert sorted(tmp_path.glob("learning/*/*")) == paths


@pytest.mark.parametrize(
    "images, last_day, next_day, span, are_enough",
    [
        pytest.param(100, 13, 14, Span(seconds=14 * DAY), True, id="the duration is over"),
        pytest.param(100, 12, 13, Span(seconds=14 * DAY), False, id="a day is missing"),
        pytest.param(39, 13, 14, Span(seconds=14 * DAY), False, id="too few for any fit"),
        pytest.param(100, 2, 20, Span(seconds=14 * DAY), False, id="an outage does not count"),
        pytest.param(100, 1, 1, Span(images=100), True, id="the number is reached"),
        pytest.param(99, 1, 1, Span(images=100), False, id="an image is missing"),
    ],
)
def test_when_there_are_enough(images, last_day, next_day, span, are_enough, sample, gate):
    gate.images = images
    gate.first_time = 0
    gate.last_time = last_day * DAY
    assert sample.are_enough(span, next_day * DAY) == are_enough
