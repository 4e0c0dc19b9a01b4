"""From a batch to a verdict: blank, frozen and known frames, and the least distance."""

import numpy as np
import pytest
from support import scenes, slow
from support.classifiers import torch_classifier
from support.detectors import copy_of, untrained
from support.feeds import DAY, days, to_bytes

from abn_drift import ABNDrift, ABNDriftOnline
from abn_drift.cautions import DriftWarning

X = scenes(60, seed=7)[0]


def with_noise(picture, shape):
    return to_bytes(picture + np.random.default_rng(0).normal(0, 2, shape))


def test_a_lens_covered_half_way_through_is_mostly_a_fault(pictures, new_pictures):
    """Some fits take a dark gradient for unfamiliar content, so five are judged together."""
    gradient = np.linspace(20, 60, new_pictures.shape[1])[:, None, None]
    found = []
    for seed, cleans in enumerate(np.split(new_pictures[:500], 5)):
        cd = untrained(pictures[:2000], seed=seed)
        for clean in np.split(cleans, 2):
            batch = np.concatenate([clean, with_noise(gradient, clean.shape)])
            found.append(cd.predict(batch)["data"])
    assert all(data["is_drift"] for data in found)
    assert [data["status"] for data in found].count("fault") >= 6


@pytest.fixture(scope="module")
def with_a_black_frame(pictures):
    x = pictures[:1000].copy()
    x[500] = 0
    return untrained(x)


@pytest.mark.parametrize("colour", [(200, 40, 40), (90, 90, 90)])
def test_a_painted_lens_with_a_black_frame_in_the_reference(with_a_black_frame, pictures, colour):
    online = ABNDriftOnline.from_detector(with_a_black_frame, 10_000)
    data = online.predict_many(with_noise(colour, pictures[:50].shape))["data"]
    assert data["status"][-1] == "fault"
    assert online.explain().cause_kind == "local obstruction"


@pytest.mark.parametrize("seed", [0, slow(1), slow(2)])
def test_black_frames_alarm_with_two_in_the_reference(pictures, seed):
    x = pictures[:300].copy()
    x[[50, 200]] = 0
    assert untrained(x, seed=seed).predict(np.zeros_like(x[:100]))["data"]["is_drift"]


def test_a_frozen_feed_is_an_alarm_with_that_reason(scene_cd):
    frames = np.concatenate([X[:20], X[20:21].repeat(8, 0)])
    assert scene_cd.predict(frames)["data"]["family"] == "frozen"
    assert scene_cd.explain(frames).cause_kind == "frozen feed"


def test_frames_that_come_twice_are_no_alarm(scene_cd):
    assert scene_cd.predict(X[:20].repeat(2, 0))["data"]["p_val"] > 1e-3


def test_a_cameras_own_reference_is_unknown(camera):
    with pytest.warns(DriftWarning, match="fitted on"):
        data = camera.predict(days(40, seed=0)[:DAY])["data"]
    assert (data["is_drift"], data["status"], data["p_val"]) == (0, "unknown", 1)


def test_min_distance_does_not_hide_a_fault(pictures_cd, new_pictures):
    cd = copy_of(pictures_cd, min_distance=0.2)
    batch = new_pictures[:300].copy()
    batch[:39] = np.random.default_rng(0).integers(0, 256, batch[:39].shape)
    data = cd.predict(batch)["data"]
    assert (data["is_drift"], data["status"]) == (0, "fault")
    assert "the fault in 300 images is below min_distance" in str(cd.explain(batch))


def test_signals_of_another_branch_on_the_same_model_are_refused():
    model = torch_classifier()
    one, other = (ABNDrift(X, model=model, epochs=1, seed=seed, verbose=0) for seed in (0, 1))
    with pytest.raises(ValueError, match="got another's"):
        one.predict(other.signals(X))
