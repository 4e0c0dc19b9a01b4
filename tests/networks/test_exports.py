"""Models as people export them: quantised, with YOLO's outputs, too large, or with tensors of their own."""

import numpy as np
import pytest
import torch
from support.classifiers import to_onnx
from support.models import Segmenter, blobs
from support.user_models import configured, response_of
from torch import nn
from torchvision.ops import batched_nms, box_convert

from abn_drift import ABNDrift, load_detector, save_detector
from abn_drift.networks import OnnxModel, yolo
from abn_drift.networks.pytorch.copies import frozen_copy, moved

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

X = blobs(8, 0).astype(np.float32) / 255
EXAMPLE = (torch.zeros(1, 3, 24, 24),)


class Yolo(nn.Module):
    """Gives a candidate for each cell of 2x2 pixels: a box of 8x8, with its scores as red and as blue."""

    def __init__(self, selects):
        super().__init__()
        self.segmenter = Segmenter()
        self.selects = selects
        centres = torch.cartesian_prod(*[torch.arange(1.0, 24, 2)] * 2).flip(1)
        self.boxes = torch.hstack([centres, torch.full_like(centres, 8)]).T[None]

    def forward(self, x):
        scores = nn.functional.avg_pool2d(self.segmenter(x).softmax(1)[:, 1:], 2).flatten(2)
        if not self.selects:
            return torch.cat([self.boxes, scores], 1)
        score, label = scores.max(1)
        corners = box_convert(self.boxes.transpose(1, 2), "cxcywh", "xyxy")
        rows = torch.cat([corners, score[..., None], label[..., None].float()], 2)
        return rows[:, score[0].topk(20).indices]


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    torch.manual_seed(0)
    layers = (
        Segmenter().features,
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(2),
        nn.Flatten(),
        nn.Linear(32, 3),
    )
    path = tmp_path_factory.mktemp("onnx") / "classifier.onnx"
    return to_onnx(nn.Sequential(*layers).eval(), path, EXAMPLE, dynamic_axes={"x": [0]})


def test_a_dynamically_quantised_model_answers_alike_in_any_batch(classifier, tmp_path):
    from onnxruntime.quantization import QuantType, quantize_dynamic

    quantize_dynamic(classifier, tmp_path / "small.onnx", weight_type=QuantType.QUInt8)
    model = configured(tmp_path / "small.onnx", X)
    alone = response_of(model, X[:1])
    beside_brighter = response_of(model, np.stack([X[0], 9 * X[1]]))
    np.testing.assert_array_equal(alone.perception[0], beside_brighter.perception[0])
    np.testing.assert_array_equal(alone.embedding[0], beside_brighter.embedding[0])


@pytest.mark.parametrize("selects", [False, True])
def test_yolos_exports_give_boxes_and_show_that_they_have_gone(selects, tmp_path):
    path = to_onnx(Yolo(selects).eval(), tmp_path / "yolo.onnx", EXAMPLE)
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {"names": "{0: 'red', 1: 'blue'}"})
    onnx.save(model, path)
    fitted = ABNDrift(blobs(120, 0), model=OnnxModel(path), task="detection", verbose=0)
    save_detector(fitted, tmp_path / "saved")
    explanation = load_detector(tmp_path / "saved").explain(blobs(30, 1, red=0, left=0))
    assert explanation.is_drift
    assert "red" in explanation.effect


def test_yolos_candidates_are_suppressed_as_torchvision_does_it():
    rng = np.random.default_rng(0)
    centres, sizes = rng.uniform(20, 40, (400, 2)), rng.uniform(15, 25, (400, 2))
    boxes = np.hstack([centres, sizes]).astype(np.float32)
    scores = rng.uniform(0.1, 1, (400, 3)).astype(np.float32)
    corners = box_convert(torch.tensor(boxes), "cxcywh", "xyxy")
    kept = batched_nms(corners, *torch.tensor(scores).max(1), 0.7).numpy()
    found, _, labels = yolo.as_corners(np.hstack([boxes, scores]).T[None], yolo.CANDIDATES)
    np.testing.assert_allclose(found[0, : len(kept)], corners[kept], rtol=1e-5)
    np.testing.assert_array_equal(labels[0, : len(kept)], scores.argmax(1)[kept])
    assert not found[0, len(kept) :].any()


def test_an_input_of_undeclared_rank_fits_under_nested_threads(classifier, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2,1")
    model = onnx.load(classifier)
    model.graph.input[0].type.tensor_type.ClearField("shape")
    onnx.save(model, tmp_path / "any.onnx")
    described = OnnxModel(tmp_path / "any.onnx", size=24)
    detector = ABNDrift(blobs(60, 0), model=described, verbose=0)
    assert detector.predict(blobs(20, 1) // 2)["data"]["is_drift"]


@pytest.fixture
def with_external_weights(classifier, tmp_path):
    path = tmp_path / "large.onnx"
    onnx.save(onnx.load(classifier), path, save_as_external_data=True, size_threshold=0)
    return path


def test_external_weights_are_loaded(with_external_weights):
    assert response_of(configured(with_external_weights, X), X).perception.shape == (len(X), 3)


def test_external_weights_of_over_2_gb_are_refused(with_external_weights):
    model = onnx.load(with_external_weights, load_external_data=False)
    model.graph.initializer[0].dims[:] = [2**29]  # Its file is never opened.
    with_external_weights.write_bytes(model.SerializeToString())
    with pytest.raises(ValueError, match="at most 2 GB with its weights, got 2.0 GB"):
        configured(with_external_weights, X)


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_fall_back_from_the_gpu_is_an_error_only_if_that_was_asked_for(classifier, monkeypatch):
    """A build for CUDA lists its provider even where CUDA itself is missing."""
    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        pytest.skip("needs a build without CUDA")
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    with pytest.raises(ValueError, match="fell back to the CPU"):
        ABNDrift(blobs(60, 0), model=OnnxModel(classifier, 24), device="cuda")
    assert response_of(configured(classifier, X), X).perception.shape == (len(X), 3)


def test_a_models_plain_tensors_move_with_it_and_leave_the_original_alone():
    model = Yolo(selects=False)
    model.anchors = {"small": [torch.ones(2, dtype=torch.half)]}
    copy = moved(frozen_copy(model), torch.device("meta"))
    (anchor,) = copy.anchors["small"]
    assert anchor.is_meta
    assert anchor.dtype == torch.float32
    assert copy.boxes.is_meta
    assert model.boxes.is_cpu
    assert model.anchors["small"][0].is_cpu
