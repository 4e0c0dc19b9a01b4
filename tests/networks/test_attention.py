"""The map lies on the evidence, and explanations use it."""

import numpy as np
import pytest
from support import digits, scenes
from support.feeds import days

from abn_drift import ABNDrift, shifts
from abn_drift.networks import build_abn, train_abn

SIDE = 20  # Of the images.
DIGIT = 8  # The side of the object in them.


def pasted(part, seed, on_object=None, on_background=None, room=SIDE - DIGIT):
    """Paste digits on textures, and return the images, their classes and the digits' corners.

    `on_object` and `on_background` are arguments of `shifts.apply`. No corner lies beyond `room`.
    """
    x, y = digits(part)
    objects = (40 + 0.7 * x[..., None].repeat(3, 3)).astype(np.uint8)
    images = scenes(len(x), seed, SIDE, SIDE)[0]
    if on_object:
        objects = shifts.apply(objects, *on_object)
    if on_background:
        images = shifts.apply(images, *on_background)
    corners = np.random.default_rng(seed).integers(room + 1, size=(len(x), 2))
    for image, digit, (top, left) in zip(images, objects, corners):
        image[top : top + DIGIT, left : left + DIGIT] = digit
    return images, y, corners


def fitted(backend, seed, **options):
    x, y, _ = pasted("train", 0, **options)
    model = train_abn(x, y, backend=backend, epochs=15, seed=seed, verbose=0)
    x, y, _ = pasted("reference", 1, **options)
    return ABNDrift(x, y_ref=y, model=model, verbose=0)


def share_of_peaks_on_the_object(detector):
    x, _, corners = (array[:300] for array in pasted("new", 2))
    maps = detector.predict(x, return_attention=True)["data"]["attention_maps"]
    peaks = np.column_stack(np.unravel_index(maps.reshape(len(x), -1).argmax(1), maps.shape[1:]))
    offsets = (peaks + 0.5) * SIDE / maps.shape[1] - corners
    return ((offsets >= 0) & (offsets <= DIGIT)).all(1).mean()


def report_of(explanation, folder):
    explanation.to_html(folder / "report.html")
    return (folder / "report.html").read_text()


@pytest.fixture(scope="module")
def pasted_cd():
    return fitted("pytorch", 0)


@pytest.fixture(scope="module")
def healthy():
    return pasted("new", 2)[0][:100]


def test_the_peak_lies_on_the_object(pasted_cd):
    assert share_of_peaks_on_the_object(pasted_cd) > 0.85  # By chance, 16%.


@pytest.mark.slow
def test_the_peak_lies_on_the_object_when_tensorflow_trains():
    assert share_of_peaks_on_the_object(fitted("tensorflow", 1)) > 0.85


@pytest.mark.parametrize("change", [("blur", 1.0), ("noise", 20), ("colour", 0.2)], ids=str)
@pytest.mark.parametrize("part", ["object", "background"])
def test_a_change_of_object_is_told_from_a_change_of_background(pasted_cd, part, change):
    x = pasted("new", 2, **{f"on_{part}": change})[0]
    explanations = [pasted_cd.explain(batch) for batch in np.split(x[:300], 5)]
    assert all(e.is_drift for e in explanations)
    assert [e.changed_part for e in explanations].count(part) >= 4
    assert f"Changed: {explanations[0].focus}" in str(explanations[0])
    assert "changed_part" in explanations[0].to_dict()


def test_a_turned_object_is_not_blamed_on_a_reference_that_the_model_saw(pasted_cd):
    x = pasted("new", 2, on_object=("geometry", "large"))[0]
    explanations = [pasted_cd.explain(batch) for batch in np.split(x[:300], 10)]
    parts = [e.changed_part for e in explanations]
    assert parts.count("object") >= 8, [e.cause_kind for e in explanations]


def test_a_healthy_batch_has_no_changed_part(pasted_cd, healthy):
    e = pasted_cd.explain(healthy)
    assert e.changed_part is None
    assert e.focus is None


def test_a_dark_batch_has_changed_in_both_parts(pasted_cd, healthy):
    assert pasted_cd.explain(healthy // 2).changed_part == "both"


def test_another_class_mix_is_a_change_of_the_object(pasted_cd):
    x, y, _ = pasted("new", 2)
    assert pasted_cd.explain(x[y < 3]).changed_part == "object"


@pytest.mark.slow
def test_an_obstruction_is_placed_beside_where_the_model_looks():
    detector = fitted("pytorch", 0, room=2)

    def explained_with_patch_at(corner):
        x = pasted("new", 2, room=2)[0][:100]
        x[:, corner : corner + 4, corner : corner + 4] = 100
        return detector.explain(x)

    on_object = explained_with_patch_at(3)
    assert on_object.changed_part == "object"
    assert "of its usual attention" in on_object.focus
    beside_it = explained_with_patch_at(15)
    assert beside_it.changed_part == "background"
    assert "hardly looks" in beside_it.focus


def test_a_network_that_learnt_classes_shows_its_map(pasted_cd, healthy, tmp_path):
    e = pasted_cd.explain(healthy[:50] // 2)
    assert "network looks" in report_of(e, tmp_path)
    assert e.focus is not None
    assert e.worst[0].attention is not None
    assert "attended" in pasted_cd.signals(healthy[:2])


@pytest.mark.slow
def test_a_network_that_learnt_no_classes_shows_no_map(camera, tmp_path):
    e = camera.explain(days(1, 1) // 2)
    assert "network looks" not in report_of(e, tmp_path)
    assert e.focus is None
    assert e.worst[0].attention is None
    assert "attended" not in camera.signals(scenes(2, 1, 32, 32)[0])


def test_a_network_whose_map_is_not_tied_shows_no_map():
    x, y = digits("reference")
    model = build_abn((8, 8, 1), 10, backend="pytorch")
    detector = ABNDrift(x[:200], y_ref=y[:200], model=model, verbose=0)
    assert not detector.explain(x[200:230] // 2).has_attention
    assert "attended" not in detector.signals(x[:2])
