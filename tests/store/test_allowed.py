"""What loads without `allow_pickle`, and what does not."""

import json
import shutil

import h5py
import numpy as np
import pytest
import tensorflow as tf
from support import FIXTURES, digits
from support.classifiers import keras_functional, watch

from abn_drift import load_detector, save_detector

X = digits("reference")[0][:200]
NEW = digits("new")[0]


def test_a_pickle_named_by_an_edited_config_is_not_opened(cd, tmp_path):
    save_detector(cd, tmp_path)
    (tmp_path / "planted.dill").write_bytes(b"not even a pickle")
    config = tmp_path / "config.toml"
    config.write_text(config.read_text().replace("x_ref.npy", "planted.dill"))
    with pytest.raises(ValueError, match="allow_pickle"):
        load_detector(tmp_path)


@pytest.mark.parametrize(
    "layer",
    [
        {"class_name": "Lambda", "config": {}},
        {"class_name": "TFSMLayer", "config": {"filepath": "."}},
        {"class_name": "TorchModuleWrapper", "config": {}},
        {"class_name": "StringLookup", "config": {"vocabulary": "notes.txt"}},
        {"class_name": "TFOpLambda", "config": {"function": "io.read_file"}},
        {"class_name": "function", "module": "json", "config": "loads"},
        {"class_name": "Dense", "module": "json", "config": {}},
    ],
    ids=lambda layer: layer["class_name"],
)
def test_only_listed_keras_classes_load_without_allow_pickle(layer, tmp_path):
    folder = shutil.copytree(FIXTURES / "format-1" / "keras", tmp_path / "saved")
    with h5py.File(folder / "model" / "model.h5", "r+") as file:
        config = json.loads(file.attrs["model_config"])
        config["config"]["layers"].append(layer)
        file.attrs["model_config"] = json.dumps(config)
    with pytest.raises(ValueError, match=f"Keras {layer['class_name']}.*allow_pickle"):
        load_detector(folder)


@pytest.mark.parametrize(
    "old, new",
    [
        ('"x_ref.npy"', '"../x_ref.npy"'),
        ('src = "model"', 'src = "../model"'),
        ('flavour = "tensorflow"', 'flavour = "sklearn"'),
        ('reg_loss_fn = "None"', 'reg_loss_fn = "function.DILL"'),
        ('src = "model"', 'src = "model"\ncustom_objects = {Dense = "@anything"}'),
    ],
)
def test_only_listed_fields_load_without_allow_pickle(old, new, tmp_path):
    config = shutil.copytree(FIXTURES / "format-1" / "keras", tmp_path / "s") / "config.toml"
    config.write_text(config.read_text().replace(old, new))
    with pytest.raises(ValueError, match="allow_pickle"):
        load_detector(config)


def test_usual_and_registered_keras_layers_need_no_pickle(tmp_path):
    @tf.keras.utils.register_keras_serializable("tests")
    class Halve(tf.keras.layers.Layer):
        def call(self, x):
            return x / 2

    layers, l2 = tf.keras.layers, tf.keras.regularizers.L2()
    front = [layers.Rescaling(2.0), layers.RandomFlip(), layers.Resizing(16, 16), Halve()]
    front += [
        layers.SeparableConv2D(3, 1, bias_regularizer=l2),
        layers.LeakyReLU(),
        layers.Dropout(0.1),
    ]
    cd = watch(tf.keras.Sequential([tf.keras.Input((16, 16, 3)), *front, keras_functional()]))
    save_detector(cd, tmp_path)
    x = np.random.default_rng(0).random((9, 16, 16, 3))
    assert load_detector(tmp_path).score(x) == cd.score(x)
