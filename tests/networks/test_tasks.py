"""A model's task is found from its outputs, and boxes and masks are read in any usual form."""

import numpy as np
import pytest
from support.models import Ending, Segmenter, areas, as_boxes, as_queries, blobs, thirds
from support.user_models import configured, response_of
from torch import nn

from abn_drift import ABNDrift
from abn_drift.networks import detections
from abn_drift.networks.heads import Head

X = blobs(400, 0) / 255
NEW = blobs(20, 1) / 255


def detections_of(model, task=None):
    return response_of(configured(model, X[:8], task), NEW).detections


def as_queries_without_no_object(logits):
    queries = as_queries(logits)
    return {**queries, "logits": queries["logits"].softmax(2)[..., :-1].logit()}


class OnLists(Ending):
    def forward(self, images):
        assert isinstance(images, list)
        return super().forward(images)


@pytest.mark.parametrize(
    "wrapper, end",
    [(Ending, as_queries), (Ending, as_queries_without_no_object), (OnLists, as_boxes)],
)
def test_detectors_of_both_conventions_give_the_same_boxes(wrapper, end):
    for expected, found in zip(detections_of(Ending(as_boxes)), detections_of(wrapper(end))):
        for field in ("label", "score", "x", "y", "size"):
            np.testing.assert_allclose(
                getattr(found, field)[found.amount > 0],
                getattr(expected, field)[expected.amount > 0],
                atol=1e-4,
            )


@pytest.mark.parametrize(
    "name, options, task",
    [
        ("lraspp_mobilenet_v3_large", {}, "segmentation"),
        pytest.param(
            "fasterrcnn_mobilenet_v3_large_320_fpn",
            {"rpn_post_nms_top_n_test": 9},
            "detection",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_torchvisions_own_models_are_read_as_they_are(name, options, task):
    models = pytest.importorskip("torchvision.models")
    x = blobs(3, 0).repeat(3, 1).repeat(4, 2) / 255
    network = configured(models.get_model(name, weights_backbone=None, num_classes=4, **options), x)
    response = response_of(network, x)
    assert network.head.task == task
    assert len(response.detections) == 3
    assert len(response.map) == 3


@pytest.mark.parametrize(
    "end",
    [
        pytest.param(lambda logits: logits.softmax(1), id="probabilities"),
        pytest.param(lambda logits: logits.permute(0, 2, 3, 1), id="channels last"),
        pytest.param(lambda logits: logits.argmax(1), id="labels"),
        pytest.param(lambda logits: logits.argmax(1, keepdim=True).float(), id="labels as floats"),
        pytest.param(lambda logits: {"out": logits, "aux": -logits}, id="torchvision"),
    ],
)
def test_masks_in_any_form_give_the_same_areas(end):
    of_logits = detections_of(Segmenter(), "segmentation")
    for expected, found in zip(of_logits, detections_of(Ending(end), "segmentation")):
        for field in ("label", "amount", "x"):
            np.testing.assert_allclose(getattr(found, field), getattr(expected, field), atol=1e-6)


def areas_by_label(*masks):
    (found,) = detections.of_masks(np.stack(masks, axis=-1)[None], "probabilities")
    return np.bincount(found.label, found.amount)


TOP_HALF = np.vstack([np.full((3, 6), 0.9), np.zeros((3, 6))])


def test_one_mask_has_a_background():
    assert areas_by_label(TOP_HALF) == pytest.approx([0.5, 0.5])


def test_separate_masks_may_overlap():
    assert areas_by_label(TOP_HALF, np.full((6, 6), 0.8)) == pytest.approx([0.5, 1])


@pytest.mark.parametrize(
    "end, options, message",
    [
        (lambda logits: thirds(logits).sigmoid(), {}, "do not add up to 1.*task='multilabel'"),
        (lambda logits: logits[:, 1].flatten(1).relu(), {}, "backbone's features"),
        (lambda logits: nn.functional.normalize(thirds(logits)), {}, "length of 1"),
        (areas, {"y_ref": X[:, 0, 0, 0]}, "not whole numbers.*'regression'"),
        (lambda logits: areas(logits)[:, :1], {"y_ref": np.arange(400) % 60}, "take 60 values"),
        (thirds, {"y_ref": np.ones((400, 3))}, "several values"),
        pytest.param(
            lambda logits: logits[:, 1].flatten(1),
            {"y_ref": np.arange(400) % 3, "epochs": 1},
            "hardly ever",
            marks=pytest.mark.slow,
        ),
        (lambda logits: logits, {}, r"\(3, 24, 24\).*task='segmentation'"),
        (lambda logits: (thirds(logits), thirds(logits)), {}, r"'0' \(3,\), '1' \(3,\).*output="),
        (lambda logits: {"a": thirds(logits), "b": logits}, {"output": "c"}, "one of 'a'"),
        (lambda logits: logits.flatten(2), {"task": "detection"}, "Wrap it"),
        (thirds, {"task": "segmentation"}, "a mask for each image"),
        (
            lambda logits: logits[:, :, :6].flatten(2),
            {"task": "segmentation"},
            "a mask for each image",
        ),
        (as_queries, {"task": "segmentation"}, "output="),
        (
            lambda logits: {key: {"logits": thirds(logits)} for key in "ab"},
            {},
            "'a.logits'.*output=",
        ),
        (lambda logits: {"logits": thirds(logits), "predicted_depth": logits[:, 0]}, {}, "output="),
        (lambda logits: (thirds(logits), thirds(logits), logits), {}, "output="),
        (
            lambda logits: [{**each, "boxes": each["boxes"] / 24} for each in as_boxes(logits)],
            {},
            "pixels",
        ),
        (
            lambda logits: {key: 24 * value for key, value in as_queries(logits).items()},
            {},
            "not in pixels",
        ),
        (
            lambda logits: {key: value.sigmoid() for key, value in as_queries(logits).items()},
            {},
            "not probabilities",
        ),
        (thirds, {"task": "boxes"}, "a task among"),
        (thirds, {"task": "regression", "epochs": 2}, "no effect"),
        (thirds, {"task": "regression", "y_ref": np.ones(400)}, "3 outputs"),
        (as_boxes, {"y_ref": np.ones(400)}, "no effect"),
        (as_boxes, {"signals": "paper"}, "boxes"),
    ],
)
def test_what_is_in_doubt_is_refused(end, options, message):
    with pytest.raises(ValueError, match=message):
        ABNDrift(X, model=Ending(end), verbose=0, **options)


@pytest.mark.parametrize("output", ["scores", 1])
def test_an_output_is_picked_by_name_or_place(output):
    model = Ending(lambda logits: {"features": logits, "scores": thirds(logits).softmax(1)})
    head = configured(model, X[:8], output=output).head
    assert head.outputs == ["scores"]
    assert head.task == "classification"
    assert not head.is_assumed


@pytest.mark.parametrize("second_name, expected", [("logits", [[3, 4]]), ("other", [[1, 2]])])
def test_a_head_that_names_no_output_reads_the_logits_or_else_the_first(second_name, expected):
    head = Head("classification", outputs=None, scales=["logits"])
    outputs = {"first": np.array([[1.0, 2.0]]), second_name: np.array([[3.0, 4.0]])}
    assert head(outputs, size=(24, 24)).perception.tolist() == expected


def test_a_task_needs_a_model():
    with pytest.raises(ValueError, match="task= would have no effect"):
        ABNDrift(X, task="detection")
