"""A user's classifier, and a user's own ABN, in PyTorch and in Keras."""

import numpy as np
import pytest
import tensorflow as tf
import torch
from support import assert_same, digits, p_of, scenes, write_folder
from support.classifiers import (
    NEW,
    REFERENCE,
    Subclassed,
    X,
    keras_backbone,
    keras_functional,
    layers,
    probabilities,
    torch_classifier,
    watch,
)
from support.user_models import configured, probabilities_of, response_of
from torch import nn

from abn_drift import load_detector, save_detector, shifts
from abn_drift.networks.architecture import Branch
from abn_drift.networks.maps import salience, smoothed
from abn_drift.networks.network import BuiltIn
from abn_drift.networks.user_model import UserModel
from abn_drift.networks.weights import parts_of

slow = pytest.mark.slow

CLASSIFIERS = {
    "torch logits": torch_classifier,
    "torch softmax": lambda: torch_classifier(3, nn.Softmax(1)),
    "torch sigmoid": lambda: torch_classifier(1, nn.Sigmoid()),
    "keras softmax": keras_functional,
    "keras sigmoid": lambda: keras_functional(1, "sigmoid"),
    "keras nested": lambda: tf.keras.Sequential(
        [keras_backbone(), layers.Flatten(), layers.Dense(3)]
    ),
    "keras subclassed": lambda: Subclassed(keras_backbone()),
}
MAP_LAYOUTS = {
    "channels first": lambda maps: maps,
    "channels last": lambda maps: maps.permute(0, 2, 3, 1),
    "no channels": lambda maps: maps[:, 0],
}


class OwnABN(nn.Module):
    """The built-in ABN as a model of the user's, whose map passes through `reshape`."""

    def __init__(self, abn, reshape):
        super().__init__()
        self.abn = abn
        self.reshape = reshape

    def forward(self, x):
        attention, perception, maps = self.abn(x)
        return attention, perception, self.reshape(maps)


def assert_left_alone(model):
    if isinstance(model, nn.Module):
        assert model.training
        assert not any(module._forward_hooks for module in model.modules())
    else:
        assert model.trainable
        assert not any("call" in vars(layer) for layer in model.layers)


@pytest.fixture(autouse=True)
def seeded_keras():
    """With random weights, a healthy batch would raise an alarm in some runs."""
    tf.keras.utils.set_random_seed(0)


@pytest.fixture(scope="module")
def torch_cd():
    return watch(torch_classifier())


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_classifier_is_read_and_left_alone(kind):
    model = CLASSIFIERS[kind]()
    before = probabilities(model, NEW)
    np.testing.assert_allclose(probabilities_of(configured(model, NEW), NEW), before, atol=1e-5)
    assert torch.equal(probabilities(model, NEW), before)
    assert_left_alone(model)


def test_a_detector_on_a_classifier_finds_blur_and_nothing_else(torch_cd):
    assert not torch_cd.predict(NEW)["data"]["is_drift"]
    assert p_of(torch_cd, shifts.apply(NEW, "blur")) < 1e-6


@slow
@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_detector_on_any_classifier_finds_blur_and_leaves_the_model_alone(kind):
    model = CLASSIFIERS[kind]()
    before = probabilities(model, NEW)
    cd = watch(model, p_val=0.05 / len(CLASSIFIERS))  # They share the 5% of false alarms.
    data = cd.predict(NEW, return_probs=True)["data"]
    assert not data["is_drift"]
    assert p_of(cd, shifts.apply(NEW, "blur")) < 1e-6
    np.testing.assert_allclose(data["probs_test"], before, atol=1e-5)
    assert torch.equal(probabilities(model, NEW), before)
    assert_left_alone(model)


def test_the_last_feature_map_is_read_by_default(torch_cd):
    assert torch_cd.signals(NEW)["attention_map"].shape == (40, 6, 6)


def test_a_named_layer_is_read_instead():
    network = configured(torch_classifier(), NEW, layer="0.2")
    assert response_of(network, NEW).map.shape == (40, 14, 14)


def test_a_layer_with_no_feature_map_is_refused_with_a_list_of_others():
    with pytest.raises(ValueError, match=r"'4' is not one.*0\.2 \(8, 14, 14\)"):
        watch(torch_classifier(), layer="4")
    with pytest.raises(ValueError, match="'1' is not one.*it has none"):
        watch(nn.Sequential(nn.Flatten(), nn.Linear(768, 3)), layer="1")


def test_a_large_feature_map_is_shrunk():
    x = scenes(2, 0, 58, 58)[0] / 255
    assert response_of(configured(torch_classifier(), x, layer="0.2"), x).map.shape == (2, 16, 16)


@slow
def test_a_thousand_classes_and_a_large_map_stay_small():
    x = scenes(100, 0, 58, 58)[0] / 255
    cd = watch(torch_classifier(1000), x[:80], layer="0.2")
    data = cd.predict(x[80:], return_tests=True)["data"]
    assert data["perception_p_vals"].shape == (64,)
    assert data["attention_map_p_vals"].shape == (16, 16)
    assert data["p_val"] > 0.05
    assert p_of(cd, shifts.apply(x[80:], "noise")) < 0.05


def test_the_option_activation_only_leaves_the_salience_out_of_the_map():
    network = configured(torch_classifier(), NEW)
    branch = Branch(6, 6, 8, classes=3)
    network.attach(branch, branch.initial_weights(0))
    plain = UserModel(torch_classifier(), {**network.plan, "activation_only": True}, None)
    activation = response_of(plain, NEW)
    expected = smoothed(activation.map + salience(activation.features))
    np.testing.assert_allclose(response_of(network, NEW).map, expected, atol=1e-6)


@pytest.mark.parametrize("layout", MAP_LAYOUTS)
def test_a_users_abn_is_read_like_the_built_in_one(abn, layout):
    x = digits("new")[0][:10, ..., None]
    expected = response_of(BuiltIn(*parts_of(abn), "pytorch", None), x)
    found = response_of(configured(OwnABN(abn, MAP_LAYOUTS[layout]), x), x)
    np.testing.assert_allclose(found.attention, expected.attention, atol=1e-3)
    np.testing.assert_allclose(found.perception, expected.perception, atol=1e-3)
    np.testing.assert_allclose(found.map, expected.map, atol=1e-3)


@slow
def test_a_users_abn_gives_the_p_value_of_the_built_in_one(abn):
    reference = digits("reference")[0][:150]
    new = shifts.apply(digits("new")[0][:30], "blur", 0.6)

    def p_value(model):
        return p_of(watch(model, reference, epochs=None, signals="paper"), new)

    found = [p_value(OwnABN(abn, reshape)) for reshape in MAP_LAYOUTS.values()]
    assert found == pytest.approx([p_value(abn)] * 3, rel=1e-6)


def digits_among_clutter(rng):
    """Return 24x24 images of a digit among six scraps of others, its class, and its corner."""
    parts = [digits(part) for part in ("train", "reference", "new")]
    images, labels = map(np.concatenate, zip(*parts))
    canvases = np.zeros((len(images), 24, 24), np.float32)
    corners = rng.integers(0, 17, (len(images), 2))
    for canvas, image, (top, left) in zip(canvases, images, corners):
        for row, column in rng.integers(0, 21, (6, 2)):
            scrap = images[rng.integers(len(images)), 2:5, 2:5]
            canvas[row : row + 3, column : column + 3] = scrap / 255
        canvas[top : top + 8, left : left + 8] = image / 255
    return canvases, labels, corners


def trained_classifier(x, y, rng):
    """Train a small network whose feature map has half the side of its input."""
    torch.manual_seed(0)
    blocks = []
    for inputs, outputs, stride in ((1, 16, 1), (16, 32, 2), (32, 32, 1)):
        blocks += [nn.Conv2d(inputs, outputs, 3, stride, 1), nn.BatchNorm2d(outputs), nn.ReLU()]
    model = nn.Sequential(*blocks, nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(32, 10))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for batch in rng.integers(len(x), size=(200, 32)):
        optimizer.zero_grad()
        logits = model(torch.tensor(x[batch, None]))
        nn.functional.cross_entropy(logits, torch.tensor(y[batch])).backward()
        optimizer.step()
    return model


@slow
def test_the_branch_finds_a_digit_among_clutter():
    rng = np.random.default_rng(0)
    x, y, corners = digits_among_clutter(rng)
    cd = watch(trained_classifier(x[:800], y[:800], rng), x[800:1600], epochs=15)
    maps = cd.predict(x[1600:], return_attention=True)["data"]["attention_maps"]
    peaks = np.column_stack(np.unravel_index(maps.reshape(len(maps), -1).argmax(1), (12, 12)))
    offsets = 2 * peaks - corners[1600:]
    share = ((offsets >= 0) & (offsets < 8)).all(1).mean()
    print(f"The map's peak is on the digit in {share:.0%} of {len(maps)} images")
    assert share > 0.8  # By chance, 11%.


def test_files_are_refused_without_a_way_to_the_models_input(tmp_path):
    with pytest.raises(ValueError, match="def transform"):
        watch(torch_classifier(), write_folder(tmp_path, X[:200]))


def test_files_through_a_preprocess_fn_give_the_signals_of_arrays(torch_cd, tmp_path):
    reference = write_folder(tmp_path / "reference", X[:200])
    cd = watch(torch_classifier(), reference, preprocess_fn=lambda x: x / 255)
    assert_same(cd.signals(write_folder(tmp_path / "new", X[200:])), torch_cd.signals(NEW))


def test_labels_that_count_from_1_are_matched_to_the_outputs(abn, cd):
    x, y = digits("reference")
    assert cd.accuracy > 0.85
    assert watch(abn, x, epochs=None, y_ref=y + 1).accuracy == cd.accuracy


@slow
def test_some_of_the_indices_as_text_are_matched_to_the_outputs(abn):
    x, y = digits("reference")
    assert watch(abn, x[y > 4], epochs=None, y_ref=y[y > 4].astype(str)).accuracy > 0.85


@slow
def test_labels_that_match_no_output_are_left_out(abn):
    x, y = digits("reference")
    with pytest.warns(UserWarning, match="neither names nor indices"):
        cd = watch(abn, x, epochs=None, y_ref=np.where(y > 4, "day", "night"))
    assert cd.accuracy is None


def test_a_pytorch_model_loads_only_with_allow_pickle(torch_cd, tmp_path):
    save_detector(torch_cd, tmp_path)
    with pytest.raises(ValueError, match="allow_pickle"):
        load_detector(tmp_path)
    assert load_detector(tmp_path, allow_pickle=True).score(NEW) == torch_cd.score(NEW)


def test_a_keras_model_loads_as_data(tmp_path):
    cd = watch(keras_functional())
    save_detector(cd, tmp_path)
    assert load_detector(tmp_path).score(NEW) == cd.score(NEW)


def test_a_swapped_model_file_is_refused(torch_cd, tmp_path):
    save_detector(torch_cd, tmp_path)
    other = torch_classifier()
    nn.init.normal_(other[4].weight)
    torch.save(other, tmp_path / "model" / "model.pt")
    with pytest.raises(ValueError, match="mixed"):
        load_detector(tmp_path, allow_pickle=True)


def test_a_model_that_was_saved_on_a_gpu_loads_on_a_cpu(torch_cd, tmp_path, monkeypatch):
    save_detector(torch_cd, tmp_path)
    path = tmp_path / "model" / "model.pt"
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda _: "cuda:7")
        torch.save(torch_cd.model, path)
    with pytest.raises(RuntimeError, match="CUDA"):
        torch.load(path, weights_only=False)
    assert load_detector(tmp_path, allow_pickle=True).score(NEW) == torch_cd.score(NEW)


def test_a_subclassed_keras_model_has_no_portable_form():
    with pytest.raises(ValueError, match="functional or Sequential"):
        configured(Subclassed(keras_backbone()), REFERENCE).own_model()


@slow
def test_a_subclassed_keras_model_is_refused_before_anything_is_written(tmp_path):
    cd = watch(Subclassed(keras_backbone()))
    with pytest.raises(ValueError, match="functional or Sequential"):
        save_detector(cd, tmp_path / "saved")
    assert not list(tmp_path.iterdir())
