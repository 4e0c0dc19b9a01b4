"""A batch's readings are in the user's units, and have their usual range beside them."""

import json

import numpy as np
import pytest
from PIL import Image
from support import FIXTURES, digits, scenes
from support.detectors import copy_of
from support.feeds import DAY, blurred, days, to_bytes
from support.mishaps import covered, elsewhere, with_dark_corners, with_glare
from support.models import Ending, Segmenter, areas, as_boxes, blobs
from support.released import camera_days

from abn_drift import ABNDrift, ABNDriftOnline, load_detector, shifts

OF_A_PICTURE = ["brightness", "contrast", "sharpness", "noise", "colour_cast"]
OF_A_VIEW = ["view_match", "changed_area", "shift_x", "shift_y"]
TODAY = days(1, 1)


def test_a_reading_that_does_not_apply_is_absent(camera, scene_cd, cd):
    of_any = {*OF_A_PICTURE, "unfamiliar_share"}
    of_a_classifier = {"share/0", "share/1", "share/2", "confidence", "estimated_accuracy"}
    assert set(camera.explain(TODAY).readings) == of_any | set(OF_A_VIEW)
    assert set(scene_cd.explain(scenes(20, 1)[0]).readings) == of_any | of_a_classifier
    assert of_any - set(cd.explain(digits("new")[0][:20]).readings) == {"colour_cast"}


@pytest.mark.parametrize(
    "model, word", [(Ending(as_boxes), "boxes"), (Segmenter(), "area"), (Ending(areas), "output")]
)
def test_other_tasks_have_their_like_of_a_share(model, word):
    x = blobs(120, 0).astype("f") / 255
    task = {"area": "segmentation", "output": "regression"}.get(word)
    explanation = ABNDrift(x[:80], model=model, task=task, verbose=0).explain(x[80:])
    means = {name: now for name, (_, now) in explanation.outputs.items() if name != "all boxes"}
    assert means
    assert {name: explanation.readings[f"{word}/{name}"] for name in means} == pytest.approx(means)


def test_they_are_plain_numbers_with_a_range_for_each(camera):
    explanation = camera.explain(TODAY)
    assert {type(value) for value in explanation.readings.values()} == {float}
    assert explanation.usual.keys() == explanation.readings.keys()
    assert json.loads(json.dumps(explanation.to_dict()))["readings"] == explanation.readings


def test_brightness_and_contrast_are_in_levels(camera):
    luminance = TODAY @ [0.299, 0.587, 0.114]
    readings = camera.explain(TODAY).readings
    assert readings["brightness"] == pytest.approx(luminance.mean(), abs=0.01)
    assert readings["contrast"] == pytest.approx(luminance.std((1, 2)).mean(), abs=0.01)


def test_a_shift_is_in_pixels_to_the_right_and_down(camera):
    readings = camera.explain(np.roll(TODAY, (3, -2), (1, 2))).readings
    assert (readings["shift_x"], readings["shift_y"]) == (-2, 3)


@pytest.mark.parametrize(
    "name, fault, side",
    [
        ("brightness", lambda x: to_bytes(1.8 * x), "above"),
        ("contrast", lambda x: shifts.apply(x, "contrast", 0.3), "below"),
        ("sharpness", blurred, "below"),
        ("noise", lambda x: shifts.apply(x, "noise", 10), "above"),
        ("colour_cast", lambda x: shifts.apply(x, "colour", "large"), "above"),
        ("view_match", elsewhere, "below"),
        ("changed_area", covered, "above"),
    ],
)
def test_a_fault_takes_its_reading_out_of_the_usual_range(camera, name, fault, side):
    explanation = camera.explain(fault(TODAY))
    low, high = explanation.usual[name]
    assert (
        explanation.readings[name] > high if side == "above" else explanation.readings[name] < low
    )


def test_healthy_days_mostly_lie_within_the_usual_range(camera):
    is_within = []
    for explanation in map(camera.explain, np.split(days(30, 2), 30)):
        is_within += [
            low <= explanation.readings[name] <= high
            for name, (low, high) in explanation.usual.items()
        ]
    assert np.mean(is_within) > 0.97


def test_a_stream_has_readings(camera):
    online = ABNDriftOnline.from_detector(camera, 1000)
    online.predict_many(TODAY)
    assert online.explain().readings == pytest.approx(camera.explain(TODAY).readings)


def test_a_detector_of_format_2_has_those_of_the_picture():
    explanation = load_detector(FIXTURES / "format-2" / "periods").explain(camera_days(1, 50))
    assert set(explanation.readings) > set(OF_A_PICTURE)
    assert "unfamiliar_share" not in explanation.readings
    low, high = explanation.usual["brightness"]
    assert low < explanation.readings["brightness"] < high


def test_another_resolution_is_named_with_both_sizes(camera):
    explanation = camera.explain([Image.fromarray(frame).reduce(2) for frame in TODAY])
    assert (
        explanation.cause
        == "resolution: the images have 16×16 pixels, where the reference's are 32×32"
    )


@pytest.mark.parametrize("fault", [with_glare, with_dark_corners, lambda x: blurred(x, 0.4)])
def test_update_x_ref_never_learns_a_lasting_fault(camera, fault):
    cd = copy_of(camera, update_x_ref={"last": 40 * DAY})
    assert all(cd.predict(day)["data"]["is_drift"] for day in np.split(fault(days(20, 2)), 20))
