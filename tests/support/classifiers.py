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


X, Y = scenes(240, 0)


REFERENCE, NEW = X[:200] / 255, X[200:] / 255


def watch(model, x=REFERENCE, **options):
    return ABNDrift(x, model=model, verbose=0, **{"epochs": 1, **options})


def torch_classifier(outputs=3, *end):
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
    if isinstance(model, nn.Module):
        scores = copy.deepcopy(model).eval()(torch.tensor(x).float().permute(0, 3, 1, 2)).detach()
    else:
        scores = torch.tensor(np.asarray(model(x.astype("f"))))
    if scores.shape[1] == 1:
        return torch.hstack([1 - scores, scores])
    return scores if torch.allclose(scores.sum(1), torch.tensor(1.0)) else scores.softmax(1)


def small_resnet():
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], num_labels=3
    )
    return transformers.ResNetForImageClassification(config), transformers.ConvNextImageProcessor(
        size={"shortest_edge": 32}
    )


def small_vit():
    config = transformers.ViTConfig(16, 2, 2, 32, image_size=32, patch_size=8, num_labels=3)
    return transformers.ViTForImageClassification(config), transformers.ViTImageProcessor(
        size={"height": 32, "width": 32}
    )


EXAMPLE = (torch.zeros(4, 3, 16, 16),)


def to_onnx(model, path, example=EXAMPLE, **options):
    pytest.importorskip("onnxruntime")
    torch.onnx.export(model.eval(), example, path, dynamo=False, input_names=["x"], **options)
    return path


def named(task, kind, processor, folder):
    torch.manual_seed(0)
    for part in (tiny(task, kind)[0], processor):
        part.save_pretrained(folder)
    return str(folder)


def timm_folder(folder):
    timm = pytest.importorskip("timm")
    model = timm.create_model(
        "test_resnet", num_classes=3, pretrained_cfg_overlay={"input_size": (3, 64, 64)}
    )
    timm.models.save_for_hf(
        model, folder, safe_serialization=True, model_config={"label_names": list("abc")}
    )
    return model.eval(), timm.data.create_transform(**timm.data.resolve_model_data_config(model))
