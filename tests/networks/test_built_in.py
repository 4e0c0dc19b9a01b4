"""The built-in ABN trains, and is the same network on both backends."""

import numpy as np
import pytest
import tensorflow as tf
import torch
from support import assert_same, digits, p_of, scenes

from abn_drift import ABNDrift
from abn_drift.networks import build_abn, convert_abn, load_abn, save_abn, train_abn
from abn_drift.networks.network import BuiltIn
from abn_drift.networks.weights import built_in, parts_of

slow = pytest.mark.slow


def flat_outputs(model, x):
    """Call a model of either framework, and return its three outputs with a row for each image."""
    if isinstance(model, torch.nn.Module):
        outputs = [output.detach() for output in model(torch.tensor(x).permute(0, 3, 1, 2))]
    else:
        outputs = model(x)
    return [np.asarray(output).reshape(len(x), -1) for output in outputs]


def weights_of(model):
    return parts_of(model)[1]


@pytest.fixture(scope="module", params=[(16, 16), pytest.param((45, 77), marks=slow)], ids=str)
def trained(request):
    """A briefly trained PyTorch ABN, and a few images for it."""
    x, y = scenes(130, 0, *request.param)
    return train_abn(x, y, backend="pytorch", epochs=4, verbose=0), x[:5].astype(np.float32)


def test_both_backends_give_the_same_outputs(trained):
    model, x = trained
    converted = convert_abn(model, "tensorflow")
    for expected, found in zip(flat_outputs(model, x), flat_outputs(converted, x)):
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_folded_inference_gives_the_outputs_of_the_model(trained, backend):
    model, x = trained
    attention, perception, _ = flat_outputs(model, x)
    response = BuiltIn(*built_in(model), backend, None)(x)
    np.testing.assert_allclose(response.perception, perception, atol=1e-4)
    np.testing.assert_allclose(response.attention, attention, atol=1e-4)
    assert max(response.map.shape[1:]) <= 16


def test_large_images_get_a_small_map():
    model = build_abn((3000, 4000, 3), 5, backend="pytorch")
    _, _, attention_map = model(torch.zeros(1, 3, 96, 128))
    assert attention_map.shape == (1, 1, 12, 16)


def test_training_learns(abn):
    x, y = digits("new")
    _, perception, _ = flat_outputs(abn, x[..., None].astype(np.float32))
    assert np.mean(perception.argmax(1) == y) > 0.85


def test_training_repeats_for_a_seed():
    x, y = digits("train")
    options = {"backend": "pytorch", "epochs": 1, "seed": 3, "verbose": 0}
    first, second = (train_abn(x[:128], y[:128], **options) for _ in range(2))
    np.testing.assert_equal(weights_of(first), weights_of(second))


@slow
def test_a_detector_that_trains_learns_repeats_and_reports_progress(backend, capsys):
    x, y = digits("train")
    names = np.array(list("abcdefghij"))[y]
    first, second = (ABNDrift(x, backend, y_ref=names, epochs=12, seed=3) for _ in range(2))
    new = digits("new")[0][:50]
    assert first.accuracy > 0.85
    assert p_of(first, new) == p_of(second, new)
    assert_same(first.signals(x[:9]), second.signals(x[:9]))
    printed = capsys.readouterr()
    assert "Training" in printed.err
    assert "Held-out accuracy" in printed.err
    assert not printed.out


def test_an_optimizer_of_the_backend_is_used(backend):
    adam = torch.optim.Adam if backend == "pytorch" else tf.keras.optimizers.Adam
    x, y = digits("train")
    options = {"backend": backend, "epochs": 1, "learning_rate": 0.01, "verbose": 0}
    default = weights_of(train_abn(x[:128], y[:128], **options))
    chosen = weights_of(train_abn(x[:128], y[:128], optimizer=adam, **options))
    assert not np.allclose(default["stem0.kernel"], chosen["stem0.kernel"], atol=1e-3)


def test_a_file_of_weights_serves_both_backends(abn, backend, tmp_path):
    save_abn(abn, tmp_path / "abn.safetensors")
    loaded = load_abn(tmp_path / "abn.safetensors", backend)
    np.testing.assert_equal(weights_of(loaded), weights_of(abn))


@slow
def test_another_backend_or_batch_size_is_not_drift_even_under_total_ties(abn):
    same = digits("new")[0][:1].repeat(300, 0)
    first = ABNDrift(same, "pytorch", model=abn, verbose=0)
    second = ABNDrift(same, "tensorflow", model=abn, batch_size=1, verbose=0)
    assert p_of(first, second.signals(same[:200])) == 1
    assert p_of(second, first.signals(same[:200])) == 1


def test_autocast_around_predict_is_not_drift(cd):
    x = digits("new")[0][:40]
    with torch.autocast("cpu", torch.bfloat16):
        inside = cd.signals(x)
    assert_same(inside, cd.signals(x))
