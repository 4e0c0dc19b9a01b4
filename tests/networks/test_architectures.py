"""The layer that is chosen in each image architecture has its place in the frame."""

import numpy as np
import pytest
import torch
from support.architectures import TIMM, calibrated, of_transformers, tiny

from abn_drift.networks.user_model import UserModel

timm = pytest.importorskip("timm")  # Several of transformers' detectors need it too.


def assert_read_in_place(model, height, width, task):
    """A patch at the top right changes that quarter of the last feature map most."""
    x = np.random.default_rng(1).normal(size=(1, height, width, 3)).astype("f").repeat(2, 0)
    x[1, height // 16 : 5 * height // 16, -5 * width // 16 : -width // 16] += 4
    watched = UserModel(calibrated(model, x), {}, None)
    watched.survey(x, task if task == "embedding" else None, None, None)
    features = watched.look(x).features
    change = np.linalg.norm(features[1] - features[0], axis=2)
    rows, columns = (side // 2 for side in change.shape)
    quarters = [
        change[r, c].mean()
        for r in (slice(rows), slice(-rows, None))
        for c in (slice(columns), slice(-columns, None))
    ]
    assert watched.head.task == task and np.argmax(quarters) == 1, watched.plan["taps"]
    return watched.plan["taps"][-1]


@pytest.mark.parametrize("task, kind", of_transformers())
def test_transformers(task, kind):
    torch.manual_seed(0)
    model, side = tiny(task, kind)
    # DETR's panoptic head returns boxes too.
    tap = assert_read_in_place(model, side, side, "detection" if kind == "detr" else task)
    assert tap.height <= side / 8 or kind in ("perceiver", "swin2sr")


@pytest.mark.parametrize("name", TIMM)
def test_timm(name):
    torch.manual_seed(0)
    model = timm.create_model(name)
    tap = assert_read_in_place(model, *model.default_cfg["input_size"][1:], "classification")
    assert 4 <= tap.height <= 16


@pytest.mark.parametrize("kind", ["detr", "swin", "segformer"])
def test_a_frame_that_is_not_square(kind):
    torch.manual_seed(0)
    task = "detection" if kind == "detr" else "classification"
    tap = assert_read_in_place(tiny(task, kind)[0], 250, 420, task)
    assert (tap.height, tap.width) == (8, 14)
