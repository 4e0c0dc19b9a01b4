import os

import numpy as np
import pytest
import torch
from support import assert_same, digits, p_of, python, scenes

from abn_drift import ABNDrift
from abn_drift.networks import build_abn, convert_abn, load_abn, save_abn, train_abn
from abn_drift.networks.network import BuiltIn
from abn_drift.networks.weights import built_in

pytestmark = pytest.mark.usefixtures("rough_causes")


def outputs(model, x):
    if isinstance(model, torch.nn.Module):
        found = model(torch.tensor(x).permute(0, 3, 1, 2))
        return [o.detach().numpy().reshape(len(x), -1) for o in found]
    return [np.asarray(o).reshape(len(x), -1) for o in model(x)]


@pytest.mark.parametrize("height, width", [(16, 16), (45, 77)])
def test_backends_agree_with_each_other_and_with_folded_inference(height, width):
    x, y = scenes(130, 0, height, width)
    model = train_abn(x, y, backend="pytorch", epochs=4, verbose=0)
    x = x[:5].astype(np.float32)
    expected = outputs(model, x)
    for a, b in zip(expected, outputs(convert_abn(model, "tensorflow"), x)):
        np.testing.assert_allclose(a, b, atol=1e-4)
    for backend in ("pytorch", "tensorflow"):
        response = BuiltIn(*built_in(model), backend, None)(x)
        np.testing.assert_allclose(response.perception, expected[1], atol=1e-4)
        np.testing.assert_allclose(response.attention, expected[0], atol=1e-4)
        assert max(response.map.shape[1:]) <= 16


def test_training_learns_and_repeats(backend, capsys):
    x, y = digits("train")
    names = np.array(list("abcdefghij"))[y]
    first, second = (ABNDrift(x, backend, y_ref=names, epochs=12, seed=3) for _ in range(2))
    assert first.accuracy > 0.85
    assert p_of(first, digits("new")[0][:50]) == p_of(second, digits("new")[0][:50])
    assert_same(*(cd.signals(x[:9]) for cd in (first, second)))
    printed = capsys.readouterr()
    assert "Training" in printed.err and "Held-out accuracy" in printed.err and not printed.out


def test_an_optimizer_of_the_backend_is_used(backend):
    import tensorflow as tf

    optimizer = torch.optim.Adam if backend == "pytorch" else tf.keras.optimizers.Adam
    x, y = digits("train")
    options = {"backend": backend, "epochs": 1, "learning_rate": 0.01, "verbose": 0}
    plain, adam = (
        built_in(train_abn(x[:128], y[:128], optimizer=o, **options))[1] for o in (None, optimizer)
    )
    assert not np.allclose(plain["stem0.kernel"], adam["stem0.kernel"], atol=1e-3)


def test_a_file_of_weights_serves_both_backends(abn, backend, tmp_path):
    save_abn(abn, tmp_path / "abn.safetensors")
    loaded = built_in(load_abn(tmp_path / "abn.safetensors", backend))[1]
    assert all(np.array_equal(value, loaded[name]) for name, value in built_in(abn)[1].items())


def test_another_backend_or_batch_size_is_not_drift_even_under_total_ties(abn):
    same = digits("new")[0][:1].repeat(300, 0)
    first = ABNDrift(same, "pytorch", model=abn, verbose=0)
    second = ABNDrift(same, "tensorflow", model=abn, batch_size=1, verbose=0)
    assert p_of(first, second.signals(same[:200])) == p_of(second, first.signals(same[:200])) == 1


def test_autocast_around_predict_is_not_drift(cd):
    x = digits("new")[0][:40]
    with torch.autocast("cpu", torch.bfloat16):
        inside = cd.signals(x)
    assert_same(inside, cd.signals(x))


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_an_absent_gpu_is_refused(backend):
    with pytest.raises(ValueError, match="0 GPUs"):
        ABNDrift(digits("new")[0], backend, device="cuda:1")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gives_the_same_signals(abn):
    x = digits("reference")[0]
    assert_same(*(ABNDrift(x, model=abn, device=d, verbose=0).signals(x) for d in ("cpu", "cuda")))


def test_large_images_get_a_small_map():
    assert build_abn((3000, 4000, 3), 5, backend="pytorch")(torch.zeros(1, 3, 96, 128))[
        2
    ].shape == (1, 1, 12, 16)


def test_tf_keras_without_torch():
    code = """
import numpy as np, tensorflow as tf, abn_drift
assert tf.keras.Model.__module__.startswith("tf_keras")
x = np.random.default_rng(0).random((130, 8, 8, 1))
layers = tf.keras.layers
own = tf.keras.Sequential([layers.Input((8, 8, 1)), layers.Conv2D(6, 3), layers.Flatten(), layers.Dense(2)])
for model in (None, own):
    cd = abn_drift.ABNDrift(x[:100], y_ref=np.arange(100) % 2, model=model, epochs=1)
    print(cd.meta["backend"], *(cd.predict(b)["data"]["is_drift"] for b in (x[100:], x[100:] / 2)))
"""
    printed = python(code, without=["torch"], env={**os.environ, "TF_USE_LEGACY_KERAS": "1"})
    assert printed.split() == ["tensorflow", "0", "1"] * 2


def test_networks_and_stats_need_no_alibi_detect():
    code = """
import numpy as np, abn_drift.stats.ks, abn_drift.store.schema
from abn_drift.networks import train_abn
print(type(train_abn(np.ones((4, 8, 8)), [0, 1, 0, 1], epochs=1)).__module__)
"""
    assert "pytorch" in python(code, without=["alibi_detect", "tensorflow"])
