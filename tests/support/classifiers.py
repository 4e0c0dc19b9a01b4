"""Tiny classifiers of each framework, and their exports."""

import copy

import numpy as np
import pytest
import tensorflow as tf
import torch
import transformers
from torch import nn

from abn_drift import ABNDrift
from support import scenes
from support.architectures import tiny

layers = tf.keras.layers

X = scenes(240, 0)[0]
REFERENCE = X[:200] / 255
NEW = X[200:] / 255
EXAMPLE = (torch.zeros(4, 3, 16, 16),)  # The input that models are traced and exported with.


def watch(model, x=REFERENCE, **options):
    """Fit a detector on a user's model, and train its attention branch for one epoch."""
    return ABNDrift(x, model=model, verbose=0, **{"epochs": 1, **options})


def torch_classifier(outputs=3, *end):
    """Its layer "0.2" has a 14x14 map and its last, "0.4", a 6x6 one. `end` follows its logits."""
    torch.manual_seed(0)
    backbone = nn.Sequential(
        nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(True), nn.Conv2d(8, 8, 3, 2), nn.ReLU(True)
    )
    return nn.Sequential(
        backbone, nn.Dropout(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, outputs), *end
    )


def keras_backbone():
    return tf.keras.Sequential(
        [
            tf.keras.Input((16, 16, 3)),
            layers.Conv2D(8, 3),
            layers.BatchNormalization(),
            layers.ReLU(),
        ]
    )


def keras_functional(outputs=3, activation="softmax"):
    x = tf.keras.Input((16, 16, 3))
    pooled = layers.GlobalAveragePooling2D()(keras_backbone()(x))
    return tf.keras.Model(x, layers.Dense(outputs, activation)(pooled))


class Subclassed(tf.keras.Model):
    def __init__(self, backbone):
        super().__init__()
        # Random logits can all lie within 0-1, as separate labels do.
        below = tf.keras.initializers.Constant(-3.0)
        self.backbone, self.head = backbone, layers.Dense(3, bias_initializer=below)

    def call(self, x):
        return self.head(tf.reduce_mean(self.backbone(x), (1, 2)))


def probabilities(model, x):
    """Return the class probabilities that a model gives when it is called directly."""
    if isinstance(model, nn.Module):
        scores = copy.deepcopy(model).eval()(torch.tensor(x).float().permute(0, 3, 1, 2)).detach()
    else:
        scores = torch.tensor(np.asarray(model(x.astype("f"))))
    if scores.shape[1] == 1:
        return torch.hstack([1 - scores, scores])
    return scores if torch.allclose(scores.sum(1), torch.tensor(1.0)) else scores.softmax(1)


def small_resnet():
    """Return a `transformers` classifier and its processor, which crops the centre."""
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], num_labels=3
    )
    processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 32})
    return transformers.ResNetForImageClassification(config), processor


def small_vit():
    """Return a `transformers` classifier and its processor, which stretches."""
    config = transformers.ViTConfig(16, 2, 2, 32, image_size=32, patch_size=8, num_labels=3)
    processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32})
    return transformers.ViTForImageClassification(config), processor


def keras_with_input_step(step, package=tf.keras):
    """Return a classifier whose images pass through `step`. Its loss cannot be saved."""
    x = package.Input((16, 16, 3))
    features = package.layers.Conv2D(8, 3, activation="relu")(step(x))
    pooled = package.layers.GlobalAveragePooling2D()(features)
    model = package.Model(x, package.layers.Dense(3)(pooled))
    model.compile("adam", lambda y, scores: tf.reduce_mean(scores))
    return model


def exported(model, dynamic):
    """Return an `ExportedProgram` for any batch size if `dynamic`, and else for `EXAMPLE`'s."""
    shapes = ({0: torch.export.Dim("n")},) if dynamic else None
    return torch.export.export(model, EXAMPLE, dynamic_shapes=shapes)


def to_onnx(model, path, example=EXAMPLE, **options):
    pytest.importorskip("onnxruntime")
    torch.onnx.export(model.eval(), example, path, dynamo=False, input_names=["x"], **options)
    return path


def named(task, kind, processor, folder):
    """Save a tiny model of `transformers` with this processor, and return the name that loads it."""
    torch.manual_seed(0)
    for part in (tiny(task, kind)[0], processor):
        part.save_pretrained(folder)
    return str(folder)


def timm_folder(folder):
    """Save a tiny `timm` classifier, and return it with its own transform."""
    timm = pytest.importorskip("timm")
    model = timm.create_model(
        "test_resnet", num_classes=3, pretrained_cfg_overlay={"input_size": (3, 64, 64)}
    )
    timm.models.save_for_hf(
        model, folder, safe_serialization=True, model_config={"label_names": list("abc")}
    )
    return model.eval(), timm.data.create_transform(**timm.data.resolve_model_data_config(model))
