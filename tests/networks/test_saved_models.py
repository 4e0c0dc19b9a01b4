"""A detector on any kind of model is saved, and loads in a new process or in the command."""

import json
import shutil
import zipfile
from contextlib import redirect_stdout
from io import StringIO

import numpy as np
import pytest
import tensorflow as tf
import torch
import transformers
from alibi_detect import saving as host
from PIL import Image
from support import p_of, python, scenes, write_folder
from support.classifiers import (
    exported,
    keras_with_input_step,
    named,
    probabilities,
    timm_folder,
    to_onnx,
    torch_classifier,
    watch,
)

from abn_drift import load_detector, save_detector, shifts
from abn_drift.cli import main

X = scenes(150, 0)[0]
REFERENCE, NEW = X[:120], X[120:]


def enlarged(x):
    return x.repeat(2, 1).repeat(3, 2)


def fit_command(folder):
    """Write a reference and an ONNX model, and return the arguments that fit them into "saved"."""
    reference = write_folder(folder / "reference", enlarged(REFERENCE))
    model = to_onnx(torch_classifier(), folder / "m.onnx")
    return ["fit", str(reference), "--out", str(folder / "saved"), "--model", str(model)]


class TestOnnxInTheCommand:
    @pytest.fixture(scope="class")
    def fitted(self, tmp_path_factory):
        """The saved detector, whose model file is then gone, and what the command printed."""
        folder = tmp_path_factory.mktemp("onnx")
        description = ["--size", "16", "--mean", "0.4", "0.5", "0.6", "--std", "0.25"]
        with redirect_stdout(StringIO()) as printed:
            assert main([*fit_command(folder), *description]) == 0
        (folder / "m.onnx").unlink()
        return folder / "saved", printed.getvalue()

    def test_files_need_a_description_of_the_input(self, tmp_path, capsys):
        assert main(fit_command(tmp_path)) == 2
        assert "--mean" in capsys.readouterr().err

    def test_the_assumed_task_is_printed(self, fitted):
        _, printed = fitted
        assert "--task classification" in printed

    def test_images_are_prepared_as_described(self, fitted):
        saved, _ = fitted
        large = enlarged(NEW)
        resized = np.stack([Image.fromarray(x).resize((16, 16), Image.BILINEAR) for x in large])
        expected = probabilities(torch_classifier(), (resized / 255 - (0.4, 0.5, 0.6)) / 0.25)
        found = load_detector(saved).predict(large, return_probs=True)["data"]["probs_test"]
        np.testing.assert_allclose(found, expected, atol=1e-5)

    def test_a_swapped_model_file_is_refused(self, fitted, tmp_path):
        saved = shutil.copytree(fitted[0], tmp_path / "saved")
        to_onnx(torch_classifier(4), saved / "model.onnx")
        with pytest.raises(ValueError, match="torn or mixed"):
            load_detector(saved)

    @pytest.mark.slow
    def test_a_check_needs_no_framework(self, fitted, tmp_path):
        saved, _ = fitted
        blurred = write_folder(tmp_path, shifts.apply(enlarged(NEW), "blur"))
        code = "from abn_drift.cli import main; main(sys.argv[1:])"
        printed = python(code, "check", saved, blurred, without=["torch", "tensorflow"])
        assert "Cause: blur" in printed


@pytest.mark.slow
class TestEveryKind:
    WITH_CODE = ["lambda", "export"]

    @pytest.fixture(scope="class")
    def folder(self, tmp_path_factory):
        return tmp_path_factory.mktemp("saves")

    @pytest.fixture(scope="class")
    def timm_model(self, folder):
        return timm_folder(folder / "timm-model")

    @pytest.fixture(scope="class")
    def detectors(self, folder, timm_model):
        """A detector for each kind of model, by the name that it is saved under in `folder`."""
        processor = transformers.DetrImageProcessor(size={"shortest_edge": 32, "longest_edge": 64})
        detr = named("detection", "detr", processor, folder / "detr-model")
        of_two_sizes = [Image.fromarray(x if i % 3 else x[:12]) for i, x in enumerate(X[:60])]
        root = tf.keras.layers.Lambda(lambda x: tf.sqrt(tf.abs(x)))
        detectors = {
            "timm": watch(folder / "timm-model", REFERENCE),
            "detr": watch(detr, of_two_sizes, epochs=None),
            "keras": watch(keras_with_input_step(lambda x: x / 255), REFERENCE),
            "lambda": watch(keras_with_input_step(root), REFERENCE),
            "export": watch(exported(torch_classifier().eval(), dynamic=False), REFERENCE),
        }
        for name, cd in detectors.items():
            save_detector(cd, folder / name)
        return detectors

    def test_the_tasks_are_found(self, detectors):
        tasks = [detectors[name].task for name in ("timm", "detr", "keras")]
        assert tasks == ["classification", "detection", "classification"]

    def test_a_timm_model_gets_its_own_transform(self, detectors, timm_model):
        model, transform = timm_model
        expected = model(torch.stack([transform(Image.fromarray(x)) for x in NEW])).softmax(1)
        found = detectors["timm"].predict(NEW, return_probs=True)["data"]["probs_test"]
        np.testing.assert_allclose(found, expected.detach(), atol=1e-5)

    def test_a_keras_model_is_saved_in_its_own_format(self, detectors, folder):
        assert zipfile.is_zipfile(folder / "keras" / "model.keras")

    def test_alibi_detect_reads_our_save_and_we_read_its(self, detectors, folder):
        host.save_detector(detectors["keras"], folder / "host")
        ours = host.load_detector(folder / "keras")
        assert p_of(ours, NEW) == p_of(load_detector(folder / "host"), NEW)

    @pytest.mark.parametrize("name", WITH_CODE)
    def test_a_model_with_code_needs_allow_pickle(self, name, detectors, folder):
        with pytest.raises(ValueError, match="allow_pickle"):
            load_detector(folder / name)

    def test_each_gives_the_same_score_in_a_new_process(self, detectors, folder):
        new = shifts.apply(NEW, "blur", 0.4)
        np.save(folder / "new.npy", new)
        code = f"""
import json, numpy as np, abn_drift
load = lambda name: abn_drift.load_detector(name, allow_pickle=name in {self.WITH_CODE})
print(json.dumps([load(name).score(np.load("new.npy")) for name in {list(detectors)}]))
"""
        found = json.loads(python(code, cwd=folder).splitlines()[-1])
        np.testing.assert_allclose(found, [cd.score(new) for cd in detectors.values()], rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "command, expected",
    [
        ("check saved x.npy", "No drift found"),
        ("watch gate --state state --once --detector saved", "gate: "),
    ],
)
def test_a_command_finds_the_users_module_beside_it(command, expected, tmp_path):
    (tmp_path / "gate").mkdir()
    module = """
import torch
class Net(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x.flatten(1).float() / 255)
"""
    (tmp_path / "mymodel.py").write_text(module)
    np.save(tmp_path / "x.npy", X)
    code = f"""
import numpy as np, abn_drift, mymodel
from abn_drift.cli import main
cd = abn_drift.ABNDrift(np.load("x.npy")[:100], model=mymodel.Net(768, 3), verbose=0)
abn_drift.save_detector(cd, "saved")
del sys.modules["mymodel"], sys.path[0]  # As for the installed command.
sys.path_importer_cache.clear()
main("{command} --allow-pickle".split())
"""
    assert expected in python(code, cwd=tmp_path, without=["tensorflow"])
