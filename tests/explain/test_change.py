"""The measurements that a description can quote."""

from types import SimpleNamespace

import numpy as np
import pytest
from support import scenes
from support.feeds import to_bytes

from abn_drift.diagnosis.result import Diagnosis
from abn_drift.explain.change import MeasuredChange, describe_class_shares, describe_move


@pytest.mark.parametrize(
    "down, right, words",
    [
        (0, 3, "about 3 pixels right"),
        (0.4, -3, "about 3 pixels left"),
        (-2, 0, "about 2 pixels up"),
        (3, -4, "about 5 pixels (4 left, 3 down)"),
        (0.4, -0.4, "less than one pixel"),
    ],
)
def test_a_move_is_worded_with_its_direction(down, right, words):
    assert describe_move(down, right) == f"the picture has moved by {words}"


@pytest.mark.parametrize(
    "native_side, words", [(512, "about 4 pixels right"), (64, "less than one pixel")]
)
def test_a_move_is_in_the_cameras_own_pixels(native_side, words):
    form = SimpleNamespace(height=native_side, width=native_side)
    encoder = SimpleNamespace(spec=SimpleNamespace(native=form, size=(128, 128)))
    diagnosis = Diagnosis("geometry", [], is_fault=True, move=(0.0, 1.0))
    change = MeasuredChange("geometry", encoder, None, diagnosis, None, None, None, 1.0)
    assert change.move == f"the picture has moved by {words}"


def test_classes_that_moved_significantly_are_named_the_surest_first():
    words = describe_class_shares("abc", np.array([100, 300, 600]), np.array([0, 80, 120]))
    assert words == 'fewer "a" (10% to 0%); more "b" (30% to 40%)'


def test_one_class_is_named_even_if_none_moved_significantly():
    words = describe_class_shares("abc", np.array([20, 40, 40]), np.array([25, 38, 37]))
    assert words == 'more "a" (20% to 25%)'


def test_brightness_is_per_affected_image_even_for_a_kind_that_was_never_simulated(scene_cd):
    x = scenes(200, seed=9)[0]
    x[:100] = to_bytes(x[:100] - 40.0)
    detector = scene_cd._core
    reference = detector.reference
    batch = reference.scale(scene_cd.signals(x))
    change = MeasuredChange(
        "shade", detector.encoder, reference, None, batch, reference.rows, None, share_affected=0.5
    )
    assert change.brightness == pytest.approx(-40, abs=5)
