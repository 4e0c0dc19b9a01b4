"""The words for a cause: on hand-made changes, and then for what a detector finds."""

import io
import re
from types import SimpleNamespace

import av
import numpy as np
import pytest
from scipy import ndimage
from support import digits, scenes
from support.feeds import days, to_bytes

from abn_drift import ABNDrift, shifts
from abn_drift.explain.cause import describe_change
from abn_drift.simulate.base import Advice, FaultKind
from abn_drift.simulate.kinds import KINDS

X, _ = scenes(200, seed=9)

# A kind, all that its description may read of a change, and the words that follow.
WORDINGS = [
    (
        "blur",
        {"is_sharper": False, "strength": 1.54},
        "softer than the reference, as if smoothed over about 1.5 pixels",
    ),
    ("blur", {"is_sharper": True}, "less of it, the images are sharper than the reference"),
    ("noise", {"strength": 19.7}, "grainier than the reference, by about 20 in 255 levels"),
    ("brightness", {"brightness": 31.8}, "brighter by about 32 in 255 levels"),
    ("brightness", {"brightness": -8.2}, "darker by about 8 in 255 levels"),
    ("contrast", {"contrast": 1.5}, "higher, about 1.50 times the reference's"),
    ("contrast", {"contrast": 0.6}, "lower, about 0.60 times the reference's"),
    (
        "haze",
        {"strength": 1.2},
        "a veil over the picture, as from fogged or dirty glass, that leaves about 90% of its contrast",
    ),
    ("colour", {"saturation": 0.2}, "washed out, with little or no saturation"),
    (
        "colour",
        {"saturation": 1, "colour_cast": np.array([10, 0])},
        "a cast toward blue, of about 10 in 255 levels",
    ),
    (
        "colour",
        {"saturation": 1, "colour_cast": np.array([-3, 4])},
        "a cast toward red, of about 5 in 255 levels",
    ),
    (
        "colour",
        {"saturation": 1, "colour_cast": np.array([2, 3, 6])},
        "a cast toward some channels, of about 7 in 255 levels",
    ),
    (
        "compression",
        {"strength": 140},
        "heavier than the reference's, like JPEG at a quality of about 95",
    ),
    ("geometry", {"move": "3 pixels up"}, "3 pixels up"),
    ("geometry", {"layout_change": 1}, "moved, turned, zoomed or mirrored"),
    ("geometry", {"layout_change": 2}, "moved, turned, zoomed or mirrored, by a lot"),
    ("local obstruction", {"place": "always at the centre"}, "always at the centre"),
    (
        "local obstruction",
        {"place": None, "strength": 0.5},
        "patches that hide about 25% of the frame",
    ),
    ("unsure", {"is_fault": True}, "a fault of no known kind"),
    ("unsure", {"is_fault": False}, "a change with no clear cause"),
    ("frozen feed", {}, "the picture has stopped changing"),
    (
        "unfamiliar content",
        {},
        "the images show things that the reference does not, and no fault accounts for it",
    ),
    ("new conditions", {}, "light, weather or a season that the reference does not show"),
    ("class mix", {"class_shares": 'more "cat"'}, 'more "cat"'),
    (
        "reference seen in training",
        {},
        "the model is surer of the reference than of these images, though their pixels are alike, "
        "so it was probably trained on the reference",
    ),
]


def change(move=None, **measured):
    return SimpleNamespace(move=move, **measured)


@pytest.mark.parametrize("kind, measured, words", WORDINGS, ids=[row[0] for row in WORDINGS])
def test_each_kind_words_its_change(kind, measured, words):
    assert describe_change(kind, change(**measured)) == f"{kind}: {words}"


def test_a_move_is_told_beside_another_cause():
    words = describe_change("brightness", change(brightness=9, move="it has moved"))
    assert words == "brightness: brighter by about 9 in 255 levels; also, it has moved"


def test_a_blank_view_is_not_measured():
    words = describe_change("local obstruction", change(), is_blank=True)
    assert words == "local obstruction: the whole view is blank, as if covered"


def test_a_new_kind_needs_only_an_entry_in_the_registry(monkeypatch):
    glare = FaultKind("glare", lambda change: f"{change.brightness} levels", Advice("Shade it", ""))
    monkeypatch.setitem(KINDS, "glare", glare)
    assert describe_change("glare", change(brightness=7)) == "glare: 7 levels"


@pytest.mark.parametrize(
    "shift, strength, words",
    [
        ("blur", "medium", "blur: softer"),
        ("noise", "medium", "noise: grainier"),
        ("brightness", 32, "brightness: brighter"),
        ("brightness", -32, "brightness: darker"),
        ("contrast", "medium", "contrast: lower"),
        ("colour", "medium", "colour: a cast toward red"),
        ("jpeg", "medium", "compression"),
        ("geometry", "medium", "geometry"),
        ("occlusion", "medium", "local obstruction"),
    ],
)
def test_a_fault_in_half_of_a_batch_is_named(scene_cd, shift, strength, words):
    explanation = scene_cd.explain(shifts.apply(X, shift, strength, share=0.5))
    assert explanation.cause.startswith(words)
    assert explanation.cause_kind not in explanation.runners_up


@pytest.mark.parametrize(
    "shift, size", [("blur", 1.5), ("noise", 20), ("brightness", 40), ("contrast", 0.5)]
)
def test_the_quoted_size_is_about_the_true_one(scene_cd, shift, size):
    cause = scene_cd.explain(shifts.apply(X, shift, size)).cause
    assert float(re.search(r"about ([\d.]+)", cause)[1]) == pytest.approx(size, rel=0.25)


def test_motion_blur_is_blur(scene_cd):
    assert scene_cd.explain(ndimage.uniform_filter1d(X, 3, axis=1)).cause_kind == "blur"


def test_impulse_noise_is_noise(scene_cd):
    speckled = np.where(np.random.default_rng(0).random(X.shape) < 0.02, 255, X)
    assert scene_cd.explain(speckled).cause_kind == "noise"


def test_class_mix_names_the_class(cd):
    x, y = digits("new")
    assert cd.explain(x[y != 4]).cause.startswith('class mix: fewer "4"')


def test_a_batch_of_one_class_is_no_fault(cd):
    x, y = digits("new")
    explanation = cd.explain(x[y == 1])
    assert (explanation.status, explanation.cause_kind) == ("changed", "class mix")


def test_mirrored_digits_are_geometry(cd):
    explanation = cd.explain(digits("new")[0][:, :, ::-1])
    assert (explanation.status, explanation.cause_kind) == ("fault", "geometry")


def test_moved_digits_are_geometry_in_most_fits_and_otherwise_unsure(abn):
    x, y = digits("reference")
    moved = np.roll(digits("new")[0], 1, 2)
    detectors = (ABNDrift(x, y_ref=y, model=abn, seed=seed, verbose=0) for seed in range(5))
    explanations = [cd.explain(moved) for cd in detectors]
    causes = [explanation.cause_kind for explanation in explanations]
    assert {explanation.status for explanation in explanations} == {"fault"}
    assert set(causes) <= {"geometry", "unsure"}
    assert causes.count("geometry") >= 3


def test_h264_is_compression(scene_cd):
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as video:
        stream = video.add_stream("libx264", 25, width=16, height=16)
        for frame in [*(av.VideoFrame.from_ndarray(x, "rgb24") for x in X), None]:
            video.mux(stream.encode(frame))
    with av.open(io.BytesIO(file.getvalue())) as video:
        x = np.stack([frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)])
    assert scene_cd.explain(x).cause_kind == "compression"


def test_an_artefact_of_no_known_kind_is_a_fault_without_a_name(scene_cd):
    stripes = np.random.default_rng(0).normal(0, 10, (200, 16, 1, 1))
    explanation = scene_cd.explain(to_bytes(X + stripes))
    assert (explanation.status, explanation.cause_kind) == ("fault", "unsure")


@pytest.mark.parametrize("share", [0.25, 0.5])
@pytest.mark.parametrize("level", [0, 128])
@pytest.mark.parametrize("detector", ["scene_cd", "camera"])
def test_a_partly_covered_view_is_a_fault(request, detector, share, level):
    x = days(1, 1) if detector == "camera" else X.copy()
    x[:, -round(share * x.shape[1]) :] = level
    explanation = request.getfixturevalue(detector).explain(x)
    assert explanation.status == "fault"
    assert explanation.cause_kind in ("local obstruction", "unsure")


def test_a_wrong_scale_is_a_fault(scene_cd):
    assert scene_cd.explain(X.astype(np.uint16) * 257).cause.startswith("brightness: brighter")


def test_other_content_is_unfamiliar(scene_cd):
    large_digits = digits("new")[0][:100].repeat(2, 1).repeat(2, 2)[..., None].repeat(3, 3)
    explanation = scene_cd.explain(large_digits)
    assert (explanation.status, explanation.cause_kind) == ("changed", "unfamiliar content")
