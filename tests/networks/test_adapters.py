"""TorchScript, `torch.export`, Keras and ONNX models are read like the models that they came from."""

import pickle

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
import torch
from support import scenes
from support.classifiers import (
    EXAMPLE,
    exported,
    keras_functional,
    keras_with_input_step,
    probabilities,
    small_resnet,
    to_onnx,
    torch_classifier,
)
from support.user_models import configured, probabilities_of, response_of

from abn_drift import ABNDrift
from abn_drift.networks import OnnxModel
from abn_drift.networks.adapters import adapter_for
from abn_drift.networks.hub import HubModel
from abn_drift.networks.user_model import UserModel
from abn_drift.store.allowed import unsafe_in_archive

slow = pytest.mark.slow
keras = tf.keras

BYTES = scenes(30, 0)[0]
NEW = BYTES / 255


@pytest.fixture(scope="module")
def source_response():
    """The response of the plain PyTorch classifier, which each of its exports must repeat."""
    return response_of(configured(torch_classifier(), NEW), NEW)


@pytest.fixture(scope="module")
def onnx_files(tmp_path_factory):
    """The classifier with a "fixed" and a "free" batch size, and for channels-last "bytes"."""

    class OnBytes(torch.nn.Sequential):
        def forward(self, x):
            return super().forward(x.permute(0, 3, 1, 2) / 255)

    folder = tmp_path_factory.mktemp("onnx")
    model = torch_classifier()
    return {
        "fixed": to_onnx(model, folder / "fixed.onnx"),
        "free": to_onnx(model, folder / "free.onnx", dynamic_axes={"x": [0]}),
        "bytes": to_onnx(OnBytes(*model), folder / "bytes.onnx", (torch.tensor(BYTES[:1]),)),
    }


def test_each_kind_of_model_gets_its_adapter(onnx_files):
    models = {
        "TorchAdapter": torch_classifier(),
        "HubAdapter": HubModel(*small_resnet(), "AutoModelForImageClassification"),
        "KerasAdapter": keras_functional(),
        "OnnxAdapter": onnx_files["fixed"],
        "DescribedOnnxAdapter": OnnxModel(onnx_files["fixed"]),
    }
    assert [type(adapter_for(model, "cpu")).__name__ for model in models.values()] == list(models)


def test_what_is_no_model_is_refused():
    with pytest.raises(TypeError, match="PyTorch or Keras model.*got function"):
        adapter_for(lambda x: x, None)


@pytest.mark.parametrize(
    "compile",
    [
        pytest.param(torch.jit.script, id="script"),
        pytest.param(lambda model: torch.jit.trace(model, EXAMPLE), id="trace"),
        pytest.param(lambda model: torch.jit.freeze(torch.jit.script(model)), id="frozen"),
        pytest.param(
            lambda model: torch.nn.Sequential(torch.jit.script(model[0]), *model[1:]), id="inside"
        ),
        pytest.param(lambda model: exported(model, dynamic=False), id="fixed export"),
        pytest.param(lambda model: exported(model, dynamic=True), id="free export", marks=slow),
        pytest.param(lambda model: exported(model, False).module(), id="fixed module", marks=slow),
        pytest.param(lambda model: exported(model, True).module(), id="free module"),
    ],
)
def test_a_compiled_model_is_read_like_its_source(compile, source_response):
    model = torch_classifier().eval()
    network = configured(compile(model), NEW)
    # It is run several times, since TorchScript would fuse operations after the first few.
    for each in (network, network, network, pickle.loads(pickle.dumps(network))):
        np.testing.assert_allclose(
            probabilities_of(each, NEW), probabilities(model, NEW), atol=1e-5
        )
        features = response_of(each, NEW).features
        np.testing.assert_allclose(features, source_response.features, atol=1e-5)


def test_a_model_that_was_traced_in_training_mode_is_refused():
    with pytest.raises(ValueError, match="training mode"):
        configured(torch.jit.trace(torch_classifier(), EXAMPLE, check_trace=False), NEW)


class Strict(torch.nn.Sequential):
    """Checks the range of its input, and squeezes its output."""

    def forward(self, x):
        assert 0 <= x.min() <= x.max() <= 1
        return super().forward(x).squeeze()


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize(
    "wrap",
    [
        pytest.param(lambda model: Strict(*model), id="strict"),
        pytest.param(lambda model: torch.compile(model, backend="eager"), id="torch.compile"),
    ],
)
def test_a_wrapped_model_gives_its_sources_answer_for_one_image(wrap, outputs):
    model = torch_classifier(outputs)
    expected = probabilities_of(configured(model, NEW), NEW)[:1]
    found = probabilities_of(configured(wrap(model), NEW), NEW[:1])
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_keras_outputs_are_picked_by_their_names():
    x = keras.Input((16, 16, 3))
    flat = keras.layers.Flatten()(x)
    heads = [keras.layers.Dense(width, name=f"head{width}")(flat) for width in (1, 2)]
    network = configured(keras.Model(x, heads), NEW, "regression", output="head2")
    assert response_of(network, NEW).values.shape == (30, 2)


class Scaled(keras.layers.Layer):
    def call(self, x):
        return x / 255


def assert_survives_its_file(model, is_data):
    """Check that the archived model answers alike, and whether it loads without the user's code."""
    factor = model.input_shape[1] // 16
    x = BYTES[:5].repeat(factor, 1).repeat(factor, 2)
    network = configured(model, x)
    archive = network.own_model()
    needs_code = archive.custom is not None or any(unsafe_in_archive(archive.data))
    assert needs_code != is_data
    loaded = UserModel(archive, network.plan, None)
    np.testing.assert_allclose(probabilities_of(loaded, x), probabilities_of(network, x), atol=1e-6)


@pytest.mark.parametrize(
    "package, step, is_data",
    [
        pytest.param(keras, lambda x: x / 255, True, id="operator"),
        pytest.param(keras, keras.applications.resnet.preprocess_input, True, id="slices"),
        pytest.param(keras, Scaled(), False, id="own layer"),
        pytest.param(keras, keras.layers.Lambda(lambda x: tf.sqrt(tf.abs(x))), False, id="Lambda"),
        pytest.param(
            keras,
            keras.layers.Lambda(keras.applications.mobilenet.preprocess_input),
            False,
            id="Lambda of a Keras function",
        ),
        pytest.param(tf_keras, lambda x: x / 255, True, id="tf_keras operator"),
        pytest.param(
            tf_keras, tf_keras.applications.resnet.preprocess_input, True, id="tf_keras slices"
        ),
        pytest.param(
            tf_keras,
            tf_keras.layers.Lambda(lambda x: tf.sqrt(tf.abs(x))),
            False,
            id="tf_keras Lambda",
        ),
    ],
)
def test_a_keras_model_survives_its_file(package, step, is_data):
    assert_survives_its_file(keras_with_input_step(step, package), is_data)


@slow
def test_a_keras_application_survives_its_file():
    model = keras.applications.MobileNetV3Small((32, 32, 3), alpha=0.3, weights=None)
    assert_survives_its_file(model, is_data=True)


def session_of(source):
    return pytest.importorskip("onnxruntime").InferenceSession(source)


@pytest.mark.parametrize(
    "file, source_of, x",
    [
        pytest.param("fixed", lambda path: path, NEW, id="fixed batch"),
        pytest.param("free", str, NEW, id="free batch"),
        pytest.param("free", lambda path: session_of(str(path)), NEW, id="session of a file"),
        pytest.param(
            "free", lambda path: session_of(path.read_bytes()), NEW, id="session of bytes"
        ),
        pytest.param("bytes", lambda path: path, BYTES, id="uint8 and channels last"),
    ],
)
def test_an_onnx_model_is_read_like_its_source(file, source_of, x, onnx_files, source_response):
    found = response_of(configured(source_of(onnx_files[file]), x), x)
    np.testing.assert_allclose(found.perception, source_response.perception, atol=1e-5)
    np.testing.assert_allclose(found.features, source_response.features, atol=1e-5)


def test_a_described_model_that_takes_bytes_gets_them_unscaled(onnx_files):
    processor = UserModel(OnnxModel(onnx_files["bytes"]), {}, None).processor
    np.testing.assert_allclose(processor.normalised(processor.resized(BYTES)), BYTES, atol=1e-2)


def test_a_cut_or_absent_onnx_file_is_refused(onnx_files, tmp_path):
    (tmp_path / "cut.onnx").write_bytes(onnx_files["free"].read_bytes()[:300])
    with pytest.raises(ValueError, match="could not read .*cut.onnx"):
        ABNDrift(BYTES, model=tmp_path / "cut.onnx")
    with pytest.raises(ValueError, match="absent.onnx"):
        ABNDrift(BYTES, model=tmp_path / "absent.onnx")


@pytest.mark.parametrize(
    "file, description, message",
    [
        ("fixed", {"size": 32}, r"\(16, 16\)"),
        ("fixed", {"mean": (124, 116, 104)}, "Divide"),
        ("fixed", {"std": (0.2, 0.2)}, "1 or 3 values"),
        ("bytes", {"mean": 0.5}, "takes bytes"),
    ],
)
def test_a_description_that_does_not_fit_is_refused(file, description, message, onnx_files):
    with pytest.raises(ValueError, match=message):
        ABNDrift(BYTES, model=OnnxModel(onnx_files[file], **description))


@slow
def test_torchvisions_detector_is_read_as_it_is_exported(tmp_path):
    detection = pytest.importorskip("torchvision.models.detection")
    torch.manual_seed(0)
    model = detection.fasterrcnn_mobilenet_v3_large_320_fpn(
        weights_backbone=None,
        num_classes=3,
        rpn_post_nms_top_n_test=9,
        rpn_score_thresh=0,
        min_size=64,
        max_size=64,
    )
    x = scenes(150, 0)[0][120:123].repeat(4, 1).repeat(4, 2) / 255
    path = to_onnx(model, tmp_path / "m.onnx", ([torch.rand(3, 64, 64)],), opset_version=11)
    in_torch, in_onnx = (response_of(configured(each, x), x).detections for each in (model, path))
    for expected, found in zip(in_torch, in_onnx):
        assert len(expected.score) > 0
        assert found.score.max() == pytest.approx(expected.score.max(), abs=1e-3)
