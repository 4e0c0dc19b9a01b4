"""The registry of fault kinds."""

import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from support import scenes
from support.detectors import untrained

from abn_drift import shifts
from abn_drift.simulate import kinds
from abn_drift.simulate.base import Advice, FaultKind, Shift, Simulation
from abn_drift.simulate.kinds import CLEAN, KINDS, NO_FAULT, simulations_for

MEASURED = {
    "strength": 0.5,
    "brightness": -20.0,
    "contrast": 0.7,
    "saturation": 1.0,
    "colour_cast": np.array([0.0, 8.0]),
    "is_sharper": False,
    "layout_change": 0.3,
    "move": None,
    "place": None,
    "sizes": "64×48 pixels, where the reference's are 128×96",
    "class_shares": "more cats",
    "is_fault": True,
}


def described(name, **measured):
    return KINDS[name].describe(SimpleNamespace(**{**MEASURED, **measured}))


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_has_wording_and_advice(name):
    action, detail = KINDS[name].advice
    assert described(name)[0].islower()
    assert action[0].isupper()
    assert detail.endswith(".")


@pytest.mark.parametrize(
    "name, measured, words",
    [
        ("blur", {"strength": 1.26}, "about 1.3 pixels"),
        ("blur", {"is_sharper": True}, "sharper"),
        ("brightness", {}, "darker by about 20 in"),
        ("contrast", {"contrast": 1.5}, "higher, about 1.50 times"),
        ("colour", {"colour_cast": np.array([5.0, 0.0])}, "toward blue, of about 5 in"),
        ("colour", {"colour_cast": np.array([-5.0, 0.0])}, "toward yellow"),
        ("colour", {"saturation": 0.1}, "washed out"),
        ("geometry", {"move": "3 pixels left"}, "3 pixels left"),
        ("local obstruction", {}, "about 25% of the frame"),
        ("unsure", {"is_fault": False}, "a change with no clear cause"),
    ],
)
def test_the_wording_quotes_what_was_measured(name, measured, words):
    assert words in described(name, **measured)


def test_these_causes_are_no_fault():
    changes = {"unfamiliar content", "new conditions", "class mix", "reference seen in training"}
    assert set(NO_FAULT) == {CLEAN, *changes}


def test_grey_images_get_no_colour_faults():
    of_grey, of_colour = (set(simulations_for("independent", c).values()) for c in (1, 3))
    assert of_colour - of_grey == {"colour"}


@pytest.mark.parametrize("calibration, name", [("independent", "contrast"), ("periods", "haze")])
def test_lowered_contrast_has_one_name_for_each_calibration(calibration, name):
    found = simulations_for(calibration, 3)
    assert [kind for each, kind in found.items() if each.score == "lowered contrast"] == [name]


def chequered(x, levels, rng):
    return x + np.float32(levels * (-1.0) ** np.indices(x.shape[1:3]).sum(0))[..., None]


@pytest.fixture
def new_kind():
    name = kinds.register(
        FaultKind(
            "chequers",
            lambda change: "a fine pattern over the picture",
            Advice("Check the cable", "Look for interference."),
            shift=Shift("chequers", chequered, (5, 15, 30)),
            simulations=(Simulation({chequered: 1}, lambda rng, channels: rng.uniform(5, 30)),),
        )
    )
    yield name
    del KINDS[name]


def test_a_newly_registered_kind_is_learnt_by_a_fit_and_worded(new_kind):
    cd = untrained(scenes(400, seed=0)[0])
    faulty = chequered(scenes(40, seed=1)[0], 15, None).clip(0, 255).astype(np.uint8)
    explanation = cd.explain(faulty)
    assert (explanation.status, explanation.cause_kind) == ("fault", new_kind)
    assert explanation.cause.startswith("chequers: a fine pattern over the picture")


def test_a_newly_registered_kind_is_offered_by_shifts(new_kind):
    """`shifts` reads the registry when it is imported, so a fresh copy of it is run."""
    fresh = runpy.run_path(shifts.__file__, {}, "abn_drift.fresh_shifts")
    grey = np.full((1, 8, 8, 3), 100, np.uint8)
    assert new_kind in fresh["kinds_for"](3)
    assert set(fresh["apply"](grey, new_kind).ravel()) == {85, 115}
