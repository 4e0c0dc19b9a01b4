"""The layer that is chosen in each image architecture lines up with the frame."""

import numpy as np
import pytest
import torch
from support.architectures import TIMM, calibrated, of_transformers, tiny
from support.user_models import configured

timm = pytest.importorskip("timm")  # Several of transformers' detectors need it too.

# The default run has a convolutional network, tokens in windows, and tokens with queries after them.
QUICK = {("classification", "mobilenet_v2"), ("classification", "swin"), ("detection", "yolos")}
QUICK_TIMM = "resnet10t"


def slow_unless(is_quick, *values):
    return pytest.param(*values, marks=() if is_quick else pytest.mark.slow)


def checked_feature_map(model, height, width, task):
    """Check that a patch at the top right changes that quarter of the map most, and return its tap."""
    x = np.random.default_rng(1).normal(size=(1, height, width, 3)).astype(np.float32).repeat(2, 0)
    x[1, height // 16 : 5 * height // 16, -5 * width // 16 : -width // 16] += 4
    network = configured(calibrated(model, x), x, task if task == "embedding" else None)
    features = network.raw_response(x).features
    change = np.linalg.norm(features[1] - features[0], axis=2)
    rows, columns = (side // 2 for side in change.shape)
    quarters = {
        "top left": change[:rows, :columns].mean(),
        "top right": change[:rows, -columns:].mean(),
        "bottom left": change[-rows:, :columns].mean(),
        "bottom right": change[-rows:, -columns:].mean(),
    }
    assert network.head.task == task
    assert max(quarters, key=quarters.get) == "top right", network.plan["taps"]
    return network.plan["taps"][-1]


@pytest.mark.parametrize(
    "task, kind", [slow_unless(pair in QUICK, *pair) for pair in of_transformers()]
)
def test_transformers(task, kind):
    torch.manual_seed(0)
    model, side = tiny(task, kind)
    if kind == "detr":  # Its panoptic head returns boxes too.
        task = "detection"
    tap = checked_feature_map(model, side, side, task)
    if kind not in ("perceiver", "swin2sr"):  # These keep a fine grid throughout.
        assert tap.height <= side / 8


@pytest.mark.parametrize("name", [slow_unless(name == QUICK_TIMM, name) for name in TIMM])
def test_timm(name):
    torch.manual_seed(0)
    model = timm.create_model(name)
    tap = checked_feature_map(model, *model.default_cfg["input_size"][1:], "classification")
    assert 4 <= tap.height <= 16


@pytest.mark.parametrize(
    "task, kind",
    [
        ("classification", "segformer"),
        pytest.param("classification", "swin", marks=pytest.mark.slow),
        pytest.param("detection", "detr", marks=pytest.mark.slow),
    ],
)
def test_a_frame_that_is_not_square(task, kind):
    torch.manual_seed(0)
    tap = checked_feature_map(tiny(task, kind)[0], 250, 420, task)
    assert (tap.height, tap.width) == (8, 14)
