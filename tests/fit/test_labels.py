"""A model's outputs get their names, and the reference's labels are matched to them."""

import numpy as np
import pytest
import torch
from support.detectors import copy_of

from abn_drift import ABNDrift, load_detector, save_detector

NAMES = np.array(["good", "defect"])  # In the model's order, which is not the sorted one.


class CallsBrightDefective(torch.nn.Module):
    def forward(self, x):
        excess = (x.mean((1, 2, 3)) - 0.5) * 20
        return torch.stack([-excess, excess], 1)


def parts(n, seed):
    """Return images of which three in ten are bright, and their names."""
    rng = np.random.default_rng(seed)
    is_defective = rng.random(n) < 0.3
    x = rng.normal(0.4, 0.05, (n, 3, 8, 8)) + 0.2 * is_defective[:, None, None, None]
    return x.astype(np.float32), NAMES[is_defective.astype(int)]


def fitted(**options):
    x, names = parts(200, 0)
    return ABNDrift(x, **{"y_ref": names, "model": CallsBrightDefective(), **options}, verbose=0)


@pytest.fixture(scope="module")
def named():
    return fitted(classes=NAMES)


def test_labels_in_another_order_than_the_outputs_ask_for_classes():
    with pytest.raises(ValueError, match="got 0% that do.*classes="):
        fitted()


def test_classes_give_the_right_accuracy(named):
    assert named.accuracy == 1


def test_classes_in_the_wrong_order_are_refused():
    with pytest.raises(ValueError, match="another order"):
        fitted(classes=NAMES[::-1])


def test_classes_name_the_outputs_without_labels_and_after_a_save(tmp_path):
    save_detector(fitted(classes=NAMES, y_ref=None), tmp_path)
    x, names = parts(200, 1)
    explanation = load_detector(tmp_path, allow_pickle=True).explain(x[names == "defect"])
    assert explanation.flooded == ["defect"]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"classes": "good"}, "list of distinct names"),
        ({"classes": {"good", "defect"}}, "list of distinct names"),
        ({"classes": ["good", "good"]}, "list of distinct names"),
        ({"classes": ["a", "b", "c"]}, "each of the model's 2 classes"),
        ({"classes": NAMES, "model": None}, "would have no effect"),
        ({"classes": NAMES, "task": "embedding"}, "would have no effect"),
    ],
)
def test_classes_that_cannot_name_the_outputs_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        fitted(**options)


def test_set_reference_takes_labels(named):
    cd = copy_of(named)
    x, names = parts(100, 2)
    names[:25] = np.where(names[:25] == "good", "defect", "good")
    cd.set_reference(x, y_ref=names)
    assert cd.accuracy == 0.75


def test_set_reference_refuses_a_label_of_no_class(named):
    with pytest.raises(ValueError, match="got 'scrap'"):
        copy_of(named).set_reference(parts(100, 2)[0], y_ref=["scrap"] * 100)
