"""The map lies on the evidence, and explanations use it."""

import numpy as np
import pytest
from PIL import Image
from support import digits, scenes
from support.classifiers import small_resnet

from abn_drift import ABNDrift, shifts
from abn_drift.networks import build_abn, train_abn

SIDE = 20


def pasted(part, seed, on_object=None, on_background=None, room=SIDE - 8):
    """Digits on dark labels, each on a texture; with their classes and corners."""
    (x, y), rng = digits(part), np.random.default_rng(seed)
    backgrounds = scenes(len(x), seed, SIDE, SIDE)[0]
    labels = (40 + 0.7 * x[..., None].repeat(3, 3)).astype(np.uint8)
    labels, backgrounds = (
        shifts.apply(layer, *change) if change else layer
        for layer, change in ((labels, on_object), (backgrounds, on_background))
    )
    corners = rng.integers(room + 1, size=(len(x), 2))
    for image, label, (top, left) in zip(backgrounds, labels, corners):
        image[top : top + 8, left : left + 8] = label
    return backgrounds, y, corners


def on_object(cd, x, corners):
    maps = cd.predict(x, return_attention=True)["data"]["attention_maps"]
    peaks = np.column_stack(np.unravel_index(maps.reshape(len(x), -1).argmax(1), maps.shape[1:]))
    offsets = (peaks + 0.5) * SIDE / maps.shape[1] - corners
    return ((offsets >= 0) & (offsets <= 8)).all(1).mean()


def fitted(backend, seed, **options):
    x, y, _ = pasted("train", 0, **options)
    model = train_abn(x, y, backend=backend, epochs=15, seed=seed, verbose=0)
    x, y, _ = pasted("reference", 1, **options)
    return ABNDrift(x, y_ref=y, model=model, verbose=0)


@pytest.fixture(scope="module")
def cd():
    return fitted("pytorch", 0)


def test_the_peak_lies_on_the_object_on_both_backends(cd):
    x, _, corners = pasted("new", 2)
    rates = [on_object(each, x[:300], corners[:300]) for each in (cd, fitted("tensorflow", 1))]
    assert min(rates) > 0.85, rates  # By chance, 16%.


@pytest.mark.parametrize("change", [("blur", 1.0), ("noise", 20), ("colour", 0.2)])
@pytest.mark.parametrize("part", ["object", "background"])
def test_a_change_of_object_is_told_from_a_change_of_background(cd, part, change):
    x = pasted("new", 2, **{f"on_{part}": change})[0]
    found = [cd.explain(batch) for batch in np.split(x[:300], 5)]
    assert all(e.is_drift for e in found) and [e.changed_part for e in found].count(part) >= 4
    assert f"Changed: {found[0].focus}" in str(found[0]) and "changed_part" in found[0].to_dict()


def test_a_turned_object_is_not_blamed_on_a_reference_that_the_model_saw(cd):
    x = pasted("new", 2, on_object=("geometry", "large"))[0]
    found = [cd.explain(batch) for batch in np.split(x[:300], 10)]
    assert [e.changed_part for e in found].count("object") >= 8, [e.cause_kind for e in found]


def test_a_healthy_batch_has_no_changed_part_and_a_dark_one_has_both(cd):
    x = pasted("new", 2)[0][:100]
    assert (cd.explain(x).changed_part, cd.explain(x).focus) == (None, None)
    assert cd.explain(x // 2).changed_part == "both"
    x, y, _ = pasted("new", 2)
    assert cd.explain(x[y < 3]).changed_part == "object"


@pytest.mark.slow
def test_an_obstruction_is_placed_beside_where_the_model_looks():
    cd, told = fitted("pytorch", 0, room=2), []
    for corner in (3, 15):
        x = pasted("new", 2, room=2)[0][:100]
        x[:, corner : corner + 4, corner : corner + 4] = 100
        told.append(cd.explain(x))
    assert [e.changed_part for e in told] == ["object", "background"], told
    assert "of its usual attention" in told[0].focus and "hardly looks" in told[1].focus


def test_a_network_that_learnt_no_classes_shows_no_map(camera, cd, tmp_path):
    from support.feeds import days

    for detector, x, is_shown in (
        (camera, days(1, 1), False),
        (cd, pasted("new", 2)[0][:50], True),
    ):
        e = detector.explain(x // 2)
        e.to_html(tmp_path / "report.html")
        assert ("network looks" in (tmp_path / "report.html").read_text()) == is_shown
        assert (e.focus is not None) == (e.worst[0].attention is not None) == is_shown


def test_nor_does_one_whose_map_is_not_tied():
    x, y = digits("reference")
    cd = ABNDrift(
        x[:200], y_ref=y[:200], model=build_abn((8, 8, 1), 10, backend="pytorch"), verbose=0
    )
    assert not cd.explain(x[200:230] // 2).has_attention


def test_a_map_is_drawn_over_the_part_that_a_processor_keeps(tmp_path):
    from abn_drift.explain.plots import strangest

    for part in small_resnet():
        part.save_pretrained(tmp_path)
    frames = [Image.fromarray(x) for x in scenes(130, 0, 32, 96)[0]]
    e = ABNDrift(frames[:120], model=tmp_path, epochs=1, verbose=0).explain(frames[120:])
    coloured = np.ptp([panel.attention for panel in strangest(e)], axis=3).any((0, 1))
    assert coloured[70:122].any() and not coloured[:60].any() and not coloured[132:].any()


def test_an_area_is_attended_only_where_the_map_shows_evidence(camera, scene_cd):
    assert "attended" in scene_cd.signals(scenes(2, 1)[0])
    assert "attended" not in camera.signals(scenes(2, 1, 32, 32)[0])
