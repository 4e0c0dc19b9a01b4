"""Deep images reach a hub model as its own processor would give them, but unrounded."""

import numpy as np
import pytest
import torch
from support import scenes
from support.classifiers import small_resnet, small_vit
from support.image_files import write_tiffs
from support.reading import read_all, spec_of

from abn_drift import ABNDrift
from abn_drift.networks.processor import HubProcessor

NOISE = np.random.default_rng(0).random((70, 32, 32))
HOUNSFIELD = ((scenes(70, 0, 32, 32)[0][..., 0] + NOISE) * 12 - 1000).astype(np.int16)
REFERENCE, NEW = HOUNSFIELD[:60], HOUNSFIELD[60:]
# The processor of `small_vit` maps the reference's range to between -1 and 1.
NEW_INPUTS = 2 * (NEW - float(REFERENCE.min())) / float(np.ptp(REFERENCE)) - 1


@pytest.fixture(scope="module", params=[small_resnet, small_vit])
def processor(request):
    return request.param()[1]


@pytest.fixture(params=[(16, 16), (45, 77), (300, 420)], ids=str)
def x(request):
    return scenes(1, 0, *request.param)[0].clip(20, 230)


def test_bytes_come_out_as_from_the_processor(processor, x):
    hub = HubProcessor(processor, 3)
    expected = processor(list(x), return_tensors="np")["pixel_values"].transpose(0, 2, 3, 1)
    np.testing.assert_allclose(hub.normalised(hub.resized(x)), expected, atol=1e-5)


def test_floats_are_resized_as_bytes_are_but_unrounded(processor, x):
    hub = HubProcessor(processor, 3)
    assert np.abs(hub.resized(x / 255) * 255 - hub.resized(x)).mean() < 0.7
    np.testing.assert_allclose(hub.resized(x + 0.3) - hub.resized(x + 0.1), 0.2, atol=1e-3)


def test_the_references_range_becomes_the_processors(tmp_path):
    processor = HubProcessor(small_vit()[1], 3)
    spec = spec_of(write_tiffs(tmp_path / "old", REFERENCE), own_model=True, processor=processor)
    views = read_all(write_tiffs(tmp_path / "new", NEW), spec).columns
    np.testing.assert_allclose(spec.network_input(views)[..., 0], NEW_INPUTS, atol=1e-5)


@pytest.mark.slow
def test_a_named_model_gets_the_references_range_unrounded(tmp_path):
    model, processor = small_vit()
    model.save_pretrained(tmp_path / "model")
    processor.save_pretrained(tmp_path / "model")
    reference = write_tiffs(tmp_path / "old", REFERENCE)
    cd = ABNDrift(reference, model=tmp_path / "model", epochs=1, verbose=0)
    result = cd.predict(write_tiffs(tmp_path / "new", NEW), return_probs=True)["data"]
    inputs = torch.tensor(NEW_INPUTS).float()[:, None].repeat(1, 3, 1, 1)
    expected = model.eval()(inputs).logits.softmax(1).detach()
    np.testing.assert_allclose(result["probs_test"], expected, atol=1e-6)
