"""One forward pass for a model's outputs and its signals."""

import numpy as np
import pytest
import torch
from support import parts
from support.models import Ending, as_boxes, blobs

from abn_drift import ABNDrift

X, _ = parts.parts(100, seed=1)


def test_the_outputs_are_the_models_own_and_the_signals_are_as_ever(parts_cd):
    outputs, signals = parts_cd.run(X)
    expected = parts.Sorter()(torch.tensor(X).permute(0, 3, 1, 2).float())
    np.testing.assert_allclose(outputs, expected.detach(), atol=1e-4)
    assert parts_cd.score(signals) == parts_cd.score(X)


def test_the_model_sees_each_image_once(parts_cd):
    seen = []
    with parts_cd.model.register_forward_hook(
        lambda model, inputs, output: seen.append(len(output))
    ):
        parts_cd.run(X)
    assert sum(seen) == len(X)


def test_boxes_of_several_batches_come_by_name_and_padded():
    x = blobs(100, 0).astype("f") / 255
    model = Ending(as_boxes)
    outputs, _ = ABNDrift(x, model=model, batch_size=16, verbose=0).run(x)
    own = model(torch.tensor(x).permute(0, 3, 1, 2))
    assert outputs["boxes"].shape == (100, max(len(each["boxes"]) for each in own), 4)
    for boxes, each in zip(outputs["boxes"], own):
        np.testing.assert_allclose(boxes[: len(each["boxes"])], each["boxes"].detach(), atol=1e-4)


def test_the_built_in_network_gives_its_logits(scene_cd):
    outputs, signals = scene_cd.run(np.zeros((3, 16, 16, 3), np.uint8))
    assert outputs.argmax(1).tolist() == signals["predicted"].tolist()


def test_signals_have_no_outputs(parts_cd):
    with pytest.raises(TypeError, match="Pass the images"):
        parts_cd.run(parts_cd.signals(X))
