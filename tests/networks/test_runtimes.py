"""TorchScript, torch.export, Keras, ONNX and named models: each fits, and loads in a new process."""

import json
import pickle
import zipfile

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
import torch
import transformers
from alibi_detect import saving as host
from PIL import Image
from support import p_of, python, scenes, write_folder
from support.classifiers import (
    EXAMPLE,
    named,
    probabilities,
    timm_folder,
    to_onnx,
    torch_classifier,
)

from abn_drift import ABNDrift, load_detector, save_detector, shifts
from abn_drift.cli import main
from abn_drift.networks import OnnxModel
from abn_drift.networks.user_model import UserModel
from abn_drift.store.allowed import _archive_strangers

pytestmark = pytest.mark.usefixtures("rough_causes")

X = scenes(150, 0)[0]
REFERENCE, NEW = X[:120] / 255, X[120:] / 255
keras, layers = tf.keras, tf.keras.layers


def surveyed(model, x=NEW):
    watched = UserModel(model, {}, None)
    watched.survey(x.astype("f"), None, None, None)
    return watched


def scores(watched, x=NEW):
    return torch.tensor(watched.look(x.astype("f")).perception).softmax(1).numpy()


def exported(model, dynamic):
    return torch.export.export(
        model, EXAMPLE, dynamic_shapes=({0: torch.export.Dim("n")},) if dynamic else None
    )


@pytest.mark.parametrize(
    "compile",
    [
        torch.jit.script,
        lambda model: torch.jit.trace(model, EXAMPLE),
        lambda model: torch.jit.freeze(torch.jit.script(model)),
        lambda model: torch.nn.Sequential(torch.jit.script(model[0]), *model[1:]),
        lambda model: exported(model, True),
        lambda model: exported(model, False),
        lambda model: exported(model, True).module(),
        lambda model: exported(model, False).module(),
    ],
)
def test_a_compiled_model_is_read_like_its_source(compile):
    model = torch_classifier().eval()
    watched = surveyed(compile(model))
    for each in (watched, watched, watched, pickle.loads(pickle.dumps(watched))):
        np.testing.assert_allclose(scores(each), probabilities(model, NEW), atol=1e-5)
        features = each.look(NEW.astype("f")).features
        np.testing.assert_allclose(
            features, surveyed(model).look(NEW.astype("f")).features, atol=1e-5
        )


def test_a_model_that_squeezes_checks_its_range_or_went_through_torch_compile():
    class Strict(torch.nn.Sequential):
        def forward(self, x):
            assert 0 <= x.min() <= x.max() <= 1
            return super().forward(x).squeeze()

    for outputs in (1, 3):
        model = torch_classifier(outputs)
        expected = scores(surveyed(model))
        for other in (Strict(*model), torch.compile(model, backend="eager")):
            np.testing.assert_allclose(scores(surveyed(other), NEW[:1]), expected[:1], atol=1e-6)


def test_keras_outputs_are_picked_by_their_names():
    x = keras.Input((16, 16, 3))
    heads = [layers.Dense(k, name=f"head{k}")(layers.Flatten()(x)) for k in (1, 2)]
    watched = UserModel(keras.Model(x, heads), {}, None)
    watched.survey(NEW.astype("f"), "regression", "head2", None)
    assert watched(NEW.astype("f")).values.shape == (30, 2)


def test_torchvisions_detector_as_it_is_exported(tmp_path):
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
    x = NEW[:3].repeat(4, 1).repeat(4, 2).astype("f")
    path = to_onnx(model, tmp_path / "m.onnx", ([torch.rand(3, 64, 64)],), opset_version=11)
    expected, found = (surveyed(each, x)(x).finds for each in (model, path))
    for a, b in zip(expected, found):
        assert len(a.score) and b.score.max() == pytest.approx(a.score.max(), abs=1e-3)


def test_a_model_that_was_traced_in_training_mode_is_refused():
    with pytest.raises(ValueError, match="training mode"):
        surveyed(torch.jit.trace(torch_classifier(), EXAMPLE, check_trace=False))


def keras_model(first, package=keras):
    x = package.Input((16, 16, 3))
    features = package.layers.Conv2D(8, 3, activation="relu")(first(x))
    pooled = package.layers.GlobalAveragePooling2D()(features)
    model = package.Model(x, package.layers.Dense(3)(pooled))
    model.compile("adam", lambda y, scores: tf.reduce_mean(scores))
    return model


class Scaled(keras.layers.Layer):
    def call(self, x):
        return x / 255


@pytest.mark.parametrize(
    "make, is_data",
    [
        (lambda: keras_model(lambda x: x / 255), True),
        (lambda: keras_model(keras.applications.resnet.preprocess_input), True),
        (lambda: keras.applications.MobileNetV3Small((32, 32, 3), alpha=0.3, weights=None), True),
        (lambda: keras_model(lambda x: x / 255, tf_keras), True),
        (lambda: keras_model(tf_keras.applications.resnet.preprocess_input, tf_keras), True),
        (lambda: keras_model(layers.Lambda(lambda x: tf.sqrt(tf.abs(x)))), False),
        (lambda: keras_model(layers.Lambda(keras.applications.mobilenet.preprocess_input)), False),
        (
            lambda: keras_model(tf_keras.layers.Lambda(lambda x: tf.sqrt(tf.abs(x))), tf_keras),
            False,
        ),
        (lambda: keras_model(Scaled()), False),
    ],
)
def test_a_keras_model_survives_its_file(make, is_data):
    model = make()
    x = X[:5].repeat(model.input_shape[1] // 16, 1).repeat(model.input_shape[2] // 16, 2)
    watched = surveyed(model, x)
    archive = watched.own_model()
    assert (archive.custom is None and not list(_archive_strangers(archive.data))) == is_data
    np.testing.assert_allclose(
        scores(UserModel(archive, watched.plan, None), x), scores(watched, x), atol=1e-6
    )


def test_onnx_of_any_batch_size_layout_and_type(tmp_path):
    onnxruntime, model = pytest.importorskip("onnxruntime"), torch_classifier()

    class OnBytes(torch.nn.Sequential):
        def forward(self, x):
            return super().forward(x.permute(0, 3, 1, 2) / 255)

    fixed = to_onnx(model, tmp_path / "fixed.onnx")
    free = to_onnx(model, tmp_path / "free.onnx", dynamic_axes={"x": [0]})
    on_bytes = to_onnx(OnBytes(*model), tmp_path / "bytes.onnx", (torch.tensor(X[:1]),))
    sessions = (onnxruntime.InferenceSession(source) for source in (str(free), free.read_bytes()))
    expected = surveyed(model).look(NEW.astype("f"))
    for source, x in (
        (fixed, NEW),
        (str(free), NEW),
        *((s, NEW) for s in sessions),
        (on_bytes, X[120:]),
    ):
        found = surveyed(source, x).look(x.astype("f"))
        np.testing.assert_allclose(found.perception, expected.perception, atol=1e-5)
        np.testing.assert_allclose(found.features, expected.features, atol=1e-5)
    described = UserModel(OnnxModel(on_bytes), {}, None).processor
    np.testing.assert_allclose(described.normalised(described.resized(X[:2])), X[:2], atol=1e-2)
    (tmp_path / "cut.onnx").write_bytes(free.read_bytes()[:300])
    for source, message in (
        (tmp_path / "cut.onnx", "could not read .*cut.onnx"),
        (tmp_path / "absent.onnx", "absent.onnx"),
        (OnnxModel(fixed, size=32), r"\(16, 16\)"),
        (OnnxModel(fixed, mean=(124, 116, 104)), "Divide"),
    ):
        with pytest.raises(ValueError, match=message):
            ABNDrift(X, model=source)


def test_the_command_fits_an_onnx_file_that_needs_no_framework(tmp_path, capsys):
    model, large = torch_classifier(), X.repeat(2, 1).repeat(3, 2)
    path, saved = to_onnx(model, tmp_path / "m.onnx"), tmp_path / "saved"
    fit = [
        "fit",
        str(write_folder(tmp_path / "reference", large[:120])),
        "--out",
        str(saved),
        "--model",
        str(path),
    ]
    assert main(fit) == 2 and "--mean" in capsys.readouterr().err
    assert main([*fit, "--size", "16", "--mean", "0.4", "0.5", "0.6", "--std", "0.25"]) == 0
    assert "--task classification" in capsys.readouterr().out
    path.unlink()
    resized = np.stack([Image.fromarray(x).resize((16, 16), Image.BILINEAR) for x in large[120:]])
    np.testing.assert_allclose(
        load_detector(saved).predict(large[120:], return_probs=True)["data"]["probs_test"],
        probabilities(model, (resized / 255 - (0.4, 0.5, 0.6)) / 0.25),
        atol=1e-5,
    )
    blurred = write_folder(tmp_path / "blurred", shifts.apply(large[120:], "blur"))
    code = "from abn_drift.cli import main; main(sys.argv[1:])"
    assert "Cause: blur" in python(code, "check", saved, blurred, without=["torch", "tensorflow"])
    (saved / "model.onnx").write_bytes(to_onnx(torch_classifier(4), path).read_bytes())
    with pytest.raises(ValueError, match="torn or mixed"):
        load_detector(saved)


@pytest.mark.slow
def test_every_kind_loads_in_a_new_process(tmp_path):
    timm_model, timm_transform = timm_folder(tmp_path / "timm-model")
    detr = transformers.DetrImageProcessor(size={"shortest_edge": 32, "longest_edge": 64})
    photos = [Image.fromarray(x[: 16 - 4 * (i % 3 == 0)]) for i, x in enumerate(X[:60])]
    options = {"verbose": 0, "epochs": 1}
    data_only = {
        "timm": ABNDrift(X[:120], model=tmp_path / "timm-model", **options),
        "detr": ABNDrift(
            photos, model=named("detection", "detr", detr, tmp_path / "detr-model"), verbose=0
        ),
        "keras": ABNDrift(X[:120], model=keras_model(lambda x: x / 255), **options),
    }
    with_code = {
        "lambda": ABNDrift(
            X[:120], model=keras_model(layers.Lambda(lambda x: tf.sqrt(tf.abs(x)))), **options
        ),
        "export": ABNDrift(X[:120], model=exported(torch_classifier().eval(), False), **options),
    }
    assert [cd.task for cd in data_only.values()] == [
        "classification",
        "detection",
        "classification",
    ]
    np.testing.assert_allclose(
        data_only["timm"].predict(X[120:], return_probs=True)["data"]["probs_test"],
        timm_model(torch.stack([timm_transform(Image.fromarray(x)) for x in X[120:]]))
        .softmax(1)
        .detach(),
        atol=1e-5,
    )
    detectors = {**data_only, **with_code}
    for name, cd in detectors.items():
        save_detector(cd, tmp_path / name)
    assert zipfile.is_zipfile(tmp_path / "keras" / "model.keras")
    host.save_detector(data_only["keras"], tmp_path / "host")
    assert p_of(host.load_detector(tmp_path / "keras"), X[120:]) == p_of(
        load_detector(tmp_path / "host"), X[120:]
    )
    for name in with_code:
        with pytest.raises(ValueError, match="allow_pickle"):
            load_detector(tmp_path / name)
    np.save(tmp_path / "new.npy", shifts.apply(X[120:], "blur", 0.4))
    printed = python(
        f"""
import json, numpy as np, abn_drift
load = lambda name: abn_drift.load_detector(name, allow_pickle=name in {list(with_code)})
print(json.dumps([load(name).score(np.load("new.npy")) for name in {list(detectors)}]))""",
        cwd=tmp_path,
    )
    expected = [cd.score(np.load(tmp_path / "new.npy")) for cd in detectors.values()]
    np.testing.assert_allclose(json.loads(printed.splitlines()[-1]), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "task, kind, stated, expected",
    [
        ("segmentation", "segformer", None, "segmentation"),
        ("regression", "glpn", None, "regression"),
        ("embedding", "dinov3_vit", None, "embedding"),
        ("classification", "resnet", "embedding", "embedding"),
        ("classification", "deit", "embedding", "embedding"),
    ],
)
def test_a_named_models_task_is_read_from_its_config(task, kind, stated, expected, tmp_path):
    from abn_drift.networks.hub import HubModel

    hub = HubModel.fetch(named(task, kind, transformers.ViTImageProcessor(), tmp_path), stated)
    x, found = X[:2].repeat(14, 1).repeat(14, 2).astype("f") / 255, []
    for each in (hub, HubModel.restore(hub.state())):
        watched = UserModel(each, {}, None)
        watched.survey(x, stated, None, None)
        found.append(watched(x).embedding)
        assert watched.head.task == expected
    np.testing.assert_allclose(*found, atol=1e-5)


def test_a_config_that_names_its_problem_needs_no_task():
    for problem, task in (
        ("multi_label_classification", "multilabel"),
        ("regression", "regression"),
    ):
        config = transformers.ResNetConfig(3, 8, [8], [1], problem_type=problem, num_labels=3)
        assert surveyed(transformers.ResNetForImageClassification(config)).head.task == task


def test_check_finds_the_users_module_beside_it(tmp_path):
    (tmp_path / "mymodel.py").write_text(
        "import torch\nclass Net(torch.nn.Linear):\n    def forward(self, x):\n"
        "        return super().forward(x.flatten(1).float() / 255)\n"
    )
    np.save(tmp_path / "x.npy", X)
    printed = python(
        """
import numpy as np, abn_drift, mymodel
from abn_drift.cli import main
cd = abn_drift.ABNDrift(np.load("x.npy")[:100], model=mymodel.Net(768, 3), verbose=0)
abn_drift.save_detector(cd, "saved")
del sys.modules["mymodel"], sys.path[0]  # As for the installed command.
sys.path_importer_cache.clear()
main(["check", "saved", "x.npy", "--allow-pickle"])""",
        cwd=tmp_path,
        without=["tensorflow"],
    )
    assert "No drift found" in printed
