"""The patches that an encoder remembers, and the novelty that they give."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from support import digits, parts
from support.classifiers import keras_functional, to_onnx, torch_classifier
from support.detectors import copy_of, untrained

from abn_drift import ABNDrift
from abn_drift.signals.memory import for_search, nearest

X, _ = parts.parts(300, seed=1)


def small(x):
    return x[:, ::2, ::2].repeat(3, 3)


def test_the_search_finds_the_nearest_descriptor():
    rng = np.random.default_rng(0)
    bank, patches = rng.normal(size=(900, 8)).astype("f2"), rng.normal(size=(5, 70, 8)).astype("f")
    expected = cdist(patches.reshape(-1, 8), bank, "sqeuclidean").min(1).reshape(5, 70)
    np.testing.assert_allclose(nearest(patches, for_search(bank)), expected, atol=1e-4)


@pytest.mark.parametrize("runtime", ["pytorch", "tensorflow", "onnx"])
def test_each_runtime_scores_pixels_images_and_features(runtime, tmp_path):
    model = keras_functional() if runtime == "tensorflow" else torch_classifier().eval()
    if runtime == "onnx":
        to_onnx(model, tmp_path / "model.onnx", (torch.zeros(2, 3, 16, 16),))
        model = str(tmp_path / "model.onnx")
    with_dots, _ = parts.parts(50, seed=2)
    with_dots[:10, 10:14, 10:14] = 0
    cd = ABNDrift(small(X), model=model, verbose=0)
    batch = cd.signals(small(with_dots))
    assert batch["novelty"].shape == (50, 3)
    result = cd.predict(batch)["data"]
    assert dict(zip(result["families"], result["family_p_vals"]))["novelty"] < 0.001


def test_the_memory_is_bounded():
    banks = untrained(parts.parts(5000, seed=1)[0])._core.encoder.memory.banks
    assert [1000 <= len(bank) <= 1024 for bank in banks.values()] == [True, True]


@pytest.mark.parametrize("x", [X[:20], digits("reference")[0][:20, ..., None]])
def test_the_memory_holds_under_a_quarter_of_the_pixels_that_it_saw(x):
    pixels = untrained(x, train_size=0.5)._core.encoder.memory.banks["pixels"]
    assert pixels.size < x[:10].size / 4


def test_a_reference_keeps_no_patch_or_place_of_any_row(parts_cd):
    assert not {"strange_places", "strange_patches"} & set(parts_cd._core.reference.rows.columns)


def test_the_memory_survives_a_save(parts_cd):
    x = parts.with_flaws(20, 5, seed=2)
    np.testing.assert_array_equal(
        copy_of(parts_cd).signals(x)["novelty"], parts_cd.signals(x)["novelty"]
    )


def test_signals_against_another_memory_are_refused():
    first = untrained(X, seed=0)
    second = ABNDrift(X, model=first.model, seed=1, verbose=0)
    with pytest.raises(ValueError, match="another's"):
        second.predict(first.signals(X[:5]))


def test_nothing_is_remembered_unless_novelty_is_tested():
    assert untrained(X, signals=["spectrum"])._core.encoder.memory is None


def test_the_references_lots_score_a_little_higher_than_new_ones(lots_cd):
    reference = lots_cd._core.reference
    new = reference.scale(lots_cd.signals(parts.real_lots(12, seed=1)[0]))
    # Each was scored against a part of the memory, which errs on the side of no alarm.
    excess = np.median(reference.rows["novelty"], 0) - np.median(new["novelty"], 0)
    assert ((excess > 0) & (excess < 0.5)).all()
