"""`keep_pictures=False` keeps all that shows the scene out of a save."""

import numpy as np
import pytest
from support.commands import invoke
from support.feeds import blurred, days, to_bytes
from support.filming import write_days

from abn_drift import load_detector, save_detector
from abn_drift.state import unpack


def shown_parts(folder):
    """Return which of the parts that show a scene a save holds, in any of its conditions."""
    references, fit = (unpack(np.load(folder / name)) for name in ("x_ref.npy", "c_ref.npy"))
    first = {**references, **references["scaler"]}
    conditions = [first, *references["accepted"]]
    found = {name for name in ("picture", "view") if any(c[name] is not None for c in conditions)}
    if any(condition["template"].any() for condition in conditions):
        found.add("template")
    return found | {"patches"} if fit["encoder"]["memory"] else found


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    root = tmp_path_factory.mktemp("private")
    options = "--out", root / "detector", "--backend", "pytorch", "--no-pictures"
    invoke("fit", write_days(root / "gate", days(12, 0)), *options)
    return root / "detector"


def test_an_ordinary_save_shows_its_scene(camera, tmp_path):
    save_detector(camera, tmp_path)
    assert shown_parts(tmp_path) == {"picture", "view", "template", "patches"}


@pytest.mark.parametrize("change", ["predict", "accept", "set_reference"])
def test_a_private_save_never_does(private, tmp_path, change):
    assert shown_parts(private) == set()
    detector = load_detector(private)
    getattr(detector, change)(to_bytes(0.5 * days(10, 3)))
    save_detector(detector, tmp_path)
    assert shown_parts(tmp_path) == set()


def test_a_private_detector_still_finds_and_explains_faults(private, tmp_path):
    detector = load_detector(private)
    assert sum(detector.predict(days(1, seed))["data"]["is_drift"] for seed in range(1, 21)) <= 3
    explanation = detector.explain(blurred(days(1, 30)))
    assert (explanation.status, explanation.cause_kind) == ("fault", "blur")
    explanation.to_html(tmp_path / "report.html")
    assert detector.predict(np.roll(days(1, 31), 3, 2))["data"]["is_drift"]
