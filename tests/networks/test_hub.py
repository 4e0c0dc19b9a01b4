"""Models that `transformers` loads by name bring their task and their preprocessing."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from support import p_of, scenes, write_folder
from support.classifiers import NEW, REFERENCE, X, named, small_resnet, small_vit, watch
from support.user_models import configured, response_of

from abn_drift import load_detector, save_detector, shifts
from abn_drift.explain.panels import of_examples
from abn_drift.networks.hub import HubModel

slow = pytest.mark.slow
SMALL_MODELS = [small_resnet, pytest.param(small_vit, marks=slow)]


@pytest.fixture(scope="module", params=SMALL_MODELS)
def fitted(request, tmp_path_factory):
    """A detector that was fitted on files, with its model and processor. Their folder is then gone."""
    folder = tmp_path_factory.mktemp("hub")
    torch.manual_seed(0)
    model, processor = request.param()
    model.save_pretrained(folder / "model")
    processor.save_pretrained(folder / "model")
    cd = watch(str(folder / "model"), write_folder(folder / "reference", X[:200]))
    (folder / "model").rename(folder / "gone")
    return cd, model.eval(), processor


def test_images_pass_through_the_models_own_processor(fitted):
    cd, model, processor = fitted
    expected = model(**processor(list(X[200:]), return_tensors="pt")).logits.softmax(1)
    found = cd.predict(X[200:], return_probs=True)["data"]["probs_test"]
    np.testing.assert_allclose(found, expected.detach(), atol=1e-5)


def test_a_named_model_has_a_map(fitted):
    cd, _, _ = fitted
    assert cd.predict(X[200:], return_attention=True)["data"]["attention_maps"].shape == (40, 4, 4)


def test_a_named_model_finds_blur_and_nothing_else(fitted):
    cd, _, _ = fitted
    assert p_of(cd, X[200:]) > 0.05
    assert p_of(cd, shifts.apply(X[200:], "blur")) < 0.05


def test_a_save_holds_the_whole_model(fitted, tmp_path):
    cd, _, _ = fitted
    save_detector(cd, tmp_path)
    assert p_of(load_detector(tmp_path), X[200:]) == p_of(cd, X[200:])


@slow
@pytest.mark.parametrize("make", [small_resnet, small_vit])
def test_a_transformers_model_is_also_taken_as_an_object(make):
    torch.manual_seed(0)
    reference, new = (x.repeat(2, 1).repeat(2, 2) for x in (REFERENCE, NEW))
    assert p_of(watch(make()[0], reference), new) > 0.05


@slow
def test_a_map_is_drawn_over_the_part_that_a_processor_keeps(tmp_path):
    for part in small_resnet():
        part.save_pretrained(tmp_path)
    frames = [Image.fromarray(x) for x in scenes(130, 0, 32, 96)[0]]
    e = watch(tmp_path, frames[:120]).explain(frames[120:])
    is_coloured = np.ptp([panel.attention for panel in of_examples(e, e.worst)], axis=3).any((0, 1))
    assert is_coloured[70:122].any()
    assert not is_coloured[:60].any()
    assert not is_coloured[132:].any()


@pytest.mark.parametrize(
    "head, kind, stated, expected",
    [
        ("segmentation", "segformer", None, "segmentation"),
        pytest.param("regression", "glpn", None, "regression", marks=slow),
        pytest.param("embedding", "dinov3_vit", None, "embedding", marks=slow),
        pytest.param("classification", "resnet", "embedding", "embedding", marks=slow),
        pytest.param("classification", "deit", "embedding", "embedding", marks=slow),
    ],
)
def test_the_task_is_read_from_the_config_also_after_a_save(head, kind, stated, expected, tmp_path):
    fetched = HubModel.fetch(named(head, kind, transformers.ViTImageProcessor(), tmp_path), stated)
    x = X[:2].repeat(14, 1).repeat(14, 2) / 255
    before = configured(fetched, x, stated)
    after = configured(HubModel.restore(fetched.state()), x, stated)
    assert before.head.task == expected
    assert after.head.task == expected
    np.testing.assert_allclose(
        response_of(after, x).embedding, response_of(before, x).embedding, atol=1e-5
    )


@pytest.mark.parametrize(
    "problem, task", [("multi_label_classification", "multilabel"), ("regression", "regression")]
)
def test_a_config_that_names_its_problem_needs_no_task(problem, task):
    config = transformers.ResNetConfig(3, 8, [8], [1], problem_type=problem, num_labels=3)
    assert configured(transformers.ResNetForImageClassification(config), NEW).head.task == task
