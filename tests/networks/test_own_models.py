"""A user's classifier, a user's ABN, and models from transformers."""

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
    small_resnet,
    small_vit,
    torch_classifier,
    watch,
)
from torch import nn

from abn_drift import load_detector, save_detector, shifts

pytestmark = pytest.mark.usefixtures("rough_causes")


@pytest.mark.parametrize(
    "make",
    [
        torch_classifier,
        lambda: torch_classifier(3, nn.Softmax(1)),
        lambda: torch_classifier(1, nn.Sigmoid()),
        keras_functional,
        lambda: keras_functional(1, "sigmoid"),
        lambda: tf.keras.Sequential([keras_backbone(), layers.Flatten(), layers.Dense(3)]),
        lambda: Subclassed(keras_backbone()),
    ],
)
def test_a_classifier_is_watched_and_left_alone(make):
    model = make()
    before = probabilities(model, NEW)
    cd = watch(model)
    data = cd.predict(NEW, return_probs=True)["data"]
    assert not data["is_drift"] and p_of(cd, shifts.apply(NEW, "blur")) < 1e-6
    np.testing.assert_allclose(data["probs_test"], before, atol=1e-5)
    assert torch.equal(probabilities(model, NEW), before)
    if isinstance(model, nn.Module):
        assert model.training and not any(m._forward_hooks for m in model.modules())
    else:
        assert model.trainable and not any("call" in vars(layer) for layer in model.layers)


def test_layers_are_chosen_or_listed():
    assert watch(torch_classifier()).signals(NEW)["attention_map"].shape == (40, 6, 6)
    assert watch(torch_classifier(), layer="0.2").signals(NEW)["attention_map"].shape == (
        40,
        14,
        14,
    )
    with pytest.raises(ValueError, match=r"'4' is not one.*0\.2 \(8, 14, 14\)"):
        watch(torch_classifier(), layer="4")
    with pytest.raises(ValueError, match="'1' is not one.*it has none"):
        watch(nn.Sequential(nn.Flatten(), nn.Linear(768, 3)), layer="1")


def test_a_thousand_classes_and_a_large_map_stay_small():
    x = scenes(100, 0, 58, 58)[0] / 255
    cd = watch(torch_classifier(1000), x[:80], layer="0.2")
    data = cd.predict(x[80:], return_tests=True)["data"]
    assert data["perception_p_vals"].shape == (64,) and data["attention_map_p_vals"].shape == (
        16,
        16,
    )
    assert data["p_val"] > 0.05 > p_of(cd, shifts.apply(x[80:], "noise"))


def test_an_abn_with_its_map_in_any_layout(abn):
    class Reshaped(nn.Module):
        def __init__(self, reshape):
            super().__init__()
            self.abn, self.reshape = abn, reshape

        def forward(self, x):
            attention, perception, maps = self.abn(x)
            return attention, perception, self.reshape(maps)

    x, new = digits("reference")[0][:150], shifts.apply(digits("new")[0][:30], "blur", 0.6)
    reshapes = (lambda m: m, lambda m: m.permute(0, 2, 3, 1), lambda m: m[:, 0])
    found = [
        p_of(watch(m, x, epochs=None, signals="paper"), new)
        for m in (abn, *map(Reshaped, reshapes))
    ]
    assert found == pytest.approx([found[0]] * 4, rel=1e-6)


def test_the_branch_finds_a_digit_among_clutter():
    images, labels = (
        np.concatenate(parts) for parts in zip(*map(digits, ("train", "reference", "new")))
    )
    rng = np.random.default_rng(0)
    canvas, places = (
        np.zeros((len(images), 24, 24), np.float32),
        rng.integers(0, 17, (len(images), 2)),
    )
    for picture, image, (top, left) in zip(canvas, images, places):
        for r, c in rng.integers(0, 21, (6, 2)):
            picture[r : r + 3, c : c + 3] = images[rng.integers(len(images)), 2:5, 2:5] / 255
        picture[top : top + 8, left : left + 8] = image / 255
    torch.manual_seed(0)
    convolutions = [
        m
        for a, b, s in ((1, 16, 1), (16, 32, 2), (32, 32, 1))
        for m in (nn.Conv2d(a, b, 3, s, 1), nn.BatchNorm2d(b), nn.ReLU())
    ]
    model = nn.Sequential(*convolutions, nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(32, 10))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for batch in rng.integers(800, size=(200, 32)):
        optimizer.zero_grad()
        nn.functional.cross_entropy(
            model(torch.tensor(canvas[batch, None])), torch.tensor(labels[batch])
        ).backward()
        optimizer.step()
    maps = watch(model, canvas[800:1600], epochs=15).predict(canvas[1600:], return_attention=True)[
        "data"
    ]["attention_maps"]
    offset = (
        2 * np.column_stack(np.unravel_index(maps.reshape(len(maps), -1).argmax(1), (12, 12)))
        - places[1600:]
    )
    found = ((offset >= 0) & (offset < 8)).all(1).mean()
    print(f"The map's peak is on the digit in {found:.0%} of {len(maps)} images")
    assert found > 0.8  # By chance, 11%.


def test_files_need_a_preprocess_fn(tmp_path):
    folder = write_folder(tmp_path / "reference", X[:200])
    with pytest.raises(ValueError, match="def transform"):
        watch(torch_classifier(), folder)
    cd = watch(torch_classifier(), folder, preprocess_fn=lambda x: x / 255)
    assert_same(
        cd.signals(write_folder(tmp_path / "new", X[200:])), watch(torch_classifier()).signals(NEW)
    )


def test_labels_are_matched_to_outputs_or_left_out(abn):
    x, y = digits("reference")
    expected = watch(abn, x, epochs=None, y_ref=y).accuracy
    assert watch(abn, x, epochs=None, y_ref=y + 1).accuracy == expected > 0.85
    assert watch(abn, x[y > 4], epochs=None, y_ref=y[y > 4].astype(str)).accuracy > 0.85
    with pytest.warns(UserWarning, match="neither names nor indices"):
        assert watch(abn, x, epochs=None, y_ref=np.where(y > 4, "day", "night")).accuracy is None


@pytest.mark.parametrize("make, pickled", [(torch_classifier, True), (keras_functional, False)])
def test_own_models_save_by_the_hosts_conventions(make, pickled, tmp_path):
    cd = watch(make())
    save_detector(cd, tmp_path)
    if pickled:
        with pytest.raises(ValueError, match="allow_pickle"):
            load_detector(tmp_path)
    assert load_detector(tmp_path, allow_pickle=pickled).score(NEW) == cd.score(NEW)


def test_a_swapped_model_file_is_refused(tmp_path):
    save_detector(watch(torch_classifier()), tmp_path)
    other = torch_classifier()
    nn.init.normal_(other[4].weight)
    torch.save(other, tmp_path / "model" / "model.pt")
    with pytest.raises(ValueError, match="mixed"):
        load_detector(tmp_path, allow_pickle=True)


def test_a_subclassed_keras_model_says_what_to_do_before_writing(tmp_path):
    with pytest.raises(ValueError, match="functional or Sequential"):
        save_detector(watch(Subclassed(keras_backbone())), tmp_path / "saved")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("make", [small_resnet, small_vit])
def test_named_models_bring_their_preprocessing_and_save_whole(make, tmp_path):
    model, processor = make()
    for part in (model, processor):
        part.save_pretrained(tmp_path / "model")
    cd = watch(str(tmp_path / "model"), write_folder(tmp_path / "reference", X[:200]))
    data = cd.predict(X[200:], return_probs=True, return_attention=True)["data"]
    expected = model.eval()(**processor(list(X[200:]), return_tensors="pt")).logits.softmax(1)
    np.testing.assert_allclose(data["probs_test"], expected.detach(), atol=1e-5)
    assert data["attention_maps"].shape == (40, 4, 4)
    assert data["p_val"] > 0.05 > p_of(cd, shifts.apply(X[200:], "blur"))
    save_detector(cd, tmp_path / "saved")
    (tmp_path / "model").rename(tmp_path / "gone")
    assert p_of(load_detector(tmp_path / "saved"), X[200:]) == data["p_val"]
    assert (
        p_of(watch(model, REFERENCE.repeat(2, 1).repeat(2, 2)), NEW.repeat(2, 1).repeat(2, 2))
        > 0.05
    )
